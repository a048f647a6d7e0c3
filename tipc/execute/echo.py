"""Masks the output of an `--interactive` job on its way to the terminal."""

from tipc.masking import MaskedStream, Masker
from tipc.text import strip_controls

_TELLING_LENGTH = 3  # Output is held back once it has this many of a secret's first characters.


class Echo:
    """Masks secrets in an interactive job's output, without delaying what the user types.

    A secret may arrive in pieces. So after a secret's first three characters, such as `hf_`, the rest of the word is
    held back until it can be masked. The rest of a URL is held back too, since it could contain a password.
    """

    def __init__(self, mask: Masker) -> None:
        self._stream = MaskedStream(mask)
        self._beginnings = ["://", *(secret[:_TELLING_LENGTH] for secret in mask.secrets)]
        self._held = b""  # The stream has not let go of this output yet.
        self._shown = b""  # The terminal has already shown this much of it.

    def feed(self, data: bytes) -> bytes:
        """Takes the job's next output, and returns what to show now."""
        released, text = self._stream.feed(data)
        self._held = (self._held + data)[len(released) :]
        shown, self._shown = self._shown, self._shown[len(released) :]
        plain = strip_controls(self._held.decode(errors="surrogateescape"))
        if not any(beginning in plain for beginning in self._beginnings):
            text, self._shown = text + self._held, self._held
        return _after(shown, text)

    def finish(self) -> bytes:
        return _after(self._shown, self._stream.finish().masked)


def _after(shown: bytes, text: bytes) -> bytes:
    """Returns the part of `text` that the terminal has not shown yet: `_after(b"pa", b"path")` is `b"th"`."""
    while not text.startswith(shown):
        shown = shown[:-1]
    return text.removeprefix(shown)
