"""Keeps secrets out of all that tipc stores or shows."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple
from urllib.parse import quote, unquote

from tipc.shell.options import named_values
from tipc.text import ESCAPE_SEQUENCE

MASK = "***"
SHORTEST = 6  # A value such as `1` or `false` is no secret, and masking it would garble all output.
_SURELY_SECRET = (
    r"(?:^|_)TOKEN_|TOKEN[0-9]*$|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|AUTHORIZATION"
    r"|(?:API|ACCESS|ACCOUNT|PRIVATE)_?KEY"
)
_SECRET_NAME = re.compile(
    _SURELY_SECRET + r"|WEBHOOK|SSHPASS|(?:^|_)(?:KEY|PASS|PAT|AUTH|JWT|COOKIE|DSN)(?:$|_)|._PWD$", re.IGNORECASE
)
# In a command, `--key` or `--pass` seldom names a secret.
_SECRET_OPTION = re.compile(_SURELY_SECRET + "|^SIG$|^X_[A-Z]+_SIGNATURE$", re.IGNORECASE)
_CREDENTIAL_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|AUTHORIZATION|SSHPASS|JWT"
    r"|(?:API|ACCESS|ACCOUNT|PRIVATE|SECRET)_?KEY(?:_ID)?)[0-9_]*$",
    re.IGNORECASE,
)
# These say where a secret is, or are about the tokens of a language model or the keys of a table.
_HARMLESS_NAME = re.compile(
    r"_(?:PATH|FILE|DIR|SOCK|MODE|NAME|METHOD|COUNT|LIMIT|BUDGET)$|TOKENS(?:$|_)|TOKEN_(?:IDS?|TYPE)$|^TIPC_JOB_TOKEN$"
    r"|(?:^|_)(?:PAD|[BE]OS|UNK|MASK|SEP|CLS|STOP|START|END|IMAGE|MAX|PER)_TOKEN$"
    r"|(?:^|_)(?:SORT|CACHE|METRIC|MONITOR|LABEL|TEXT|INPUT|OUTPUT)_KEY$",
    re.IGNORECASE,
)
# A name without a password is a token in a web address, but only an account in one such as `ssh://git@host`.
_LOGIN = re.compile(r"://(?:(?<=http://)|(?<=https://)|(?=[^\s/@:]{0,256}:))([^\s/'\"<>?#]{1,1024})@")
_MAY_NAME_A_SECRET = re.compile("token|secret|pass|credential|auth|key|sig")  # This spares most texts a parse.
_LOGIN_BYTES = re.compile(_LOGIN.pattern.encode())
_OPEN_LOGIN = re.compile(rb":(?:/|//[^\s/]{0,1024})?\Z")
_ESCAPE_BYTES = re.compile(ESCAPE_SEQUENCE.pattern.encode(), re.VERBOSE)
_WORD_BYTES = bytes(range(0x21, 0x7F)) + b"\x1b"
_LONGEST_WORD = 2048  # A stream holds back at most this many bytes more than the longest secret.


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def is_surely_secret(name: str) -> bool:
    """Says whether the name of an option or axis clearly marks a secret. `password` does, but `key` is too vague."""
    return bool(_SECRET_OPTION.search(name)) and not _HARMLESS_NAME.search(name)


def is_credential_name(name: str) -> bool:
    """Says whether a variable's name clearly marks a credential. `HF_TOKEN` does, but `DATA_KEY` may be a setting."""
    return bool(_CREDENTIAL_NAME.search(name)) and is_secret_name(name)


class Masker:
    """Replaces known secrets with `***`, and does the same to the `user:password` in any URL."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.secrets: list[str] = []  # The longest comes first, since one may contain another.
        self._names: dict[str, str] = {}  # This names the variable or var that holds each secret.
        for name, value in variables.items():
            self.learn_from(value)
            if is_secret_name(name):
                self.learn(value, name)

    def __call__(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return _LOGIN.sub(f"://{MASK}@", text) if "@" in text else text

    def learn(self, value: str, name: str = "") -> None:
        if len(value) < SHORTEST or value in self._names:
            return
        self._names[value] = name if name.isidentifier() and name not in self._names.values() else ""
        # A value may be printed line by line, or quoted for the shell, which splits it at each quotation mark.
        forms = {*value.splitlines(), *re.split(r"""[\r\n'"]""", value), *re.findall(r"^(?:Bearer|Basic) (.+)", value)}
        forms |= {json.dumps(value)[1:-1], quote(value, safe="", errors="surrogateescape")}
        forms = {form for form in map(str.strip, forms) if len(form) >= SHORTEST}
        self.secrets = sorted({*self.secrets, *forms}, key=lambda secret: (-len(secret), secret))

    def learn_from(self, *texts: str) -> None:
        """Learns the secrets written in commands and URLs, such as a URL's password or the value of `--token=…`."""
        text = "\n".join(texts)
        for login in _LOGIN.findall(text) if "@" in text else ():
            user, _, password = login.partition(":")
            self._learn_literal(user if password in ("", "x-oauth-basic") else password)
        if not _MAY_NAME_A_SECRET.search(text.lower()):
            return
        for name, value in named_values(text):
            if is_surely_secret(name.strip("-").replace("-", "_")):
                self._learn_literal(value)

    def places(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields the start and end of each secret in the text."""
        pattern = "|".join([*map(re.escape, self.secrets), _LOGIN.pattern])
        for match in re.finditer(pattern, text):
            if not (match[1] and "$" in match[1]):
                yield match.span(1 if match[1] else 0)

    def variable_for(self, secret: str) -> str:
        """Returns the name of the environment variable or matrix var that holds a secret.

        If the secret has no such name, it gets one like `TIPC_SECRET_1`.
        """
        if not self._names.get(secret):
            number = 1 + sum(name.startswith("TIPC_SECRET_") for name in self._names.values())
            self._names[secret] = f"TIPC_SECRET_{number}"
        return self._names[secret]

    def _learn_literal(self, value: str) -> None:
        if not value.startswith(("$", "`")) and "{{" not in value:  # These only say where a secret comes from.
            self.learn(value)
            self.learn(unquote(value))


class Piece(NamedTuple):
    """Holds a piece of output before and after masking."""

    original: bytes
    masked: bytes


class MaskedStream:
    """Masks the secrets in output that arrives in pieces, even if a secret is split between two pieces."""

    def __init__(self, mask: Masker) -> None:
        self._secrets = [secret.encode(errors="surrogateescape") for secret in mask.secrets]
        self._word_bytes = _WORD_BYTES + b"".join(self._secrets)
        self._longest_held = _LONGEST_WORD + max(map(len, self._secrets), default=0)
        self._held = b""

    def feed(self, data: bytes) -> Piece:
        data = self._held + data
        end = data[-self._longest_held :]
        word = end[len(end.rstrip(self._word_bytes)) :]
        cut = self._outside_secrets(data, len(data) - len(word)) if self._may_go_on(word) else len(data)
        data, self._held = data[:cut], data[cut:]
        return Piece(data, self._masked(data))

    def finish(self) -> Piece:
        data, self._held = self._held, b""
        return Piece(data, self._masked(data))

    def of_file(self, file: BinaryIO) -> Iterator[Piece]:
        while data := file.read(1 << 16):
            yield self.feed(data)
        yield self.finish()

    def _outside_secrets(self, data: bytes, cut: int) -> int:
        """Returns the offset `cut`, moved back to the start of a secret if it would split one."""
        starts = (data.find(each, max(cut - len(each) + 1, 0), cut + len(each) - 1) for each in self._secrets)
        return min((start for start in starts if start >= 0), default=cut)

    def _may_go_on(self, word: bytes) -> bool:
        if b"\x1b" in word:
            word = _ESCAPE_BYTES.sub(b"", word)
        if b"\x1b" in word or _OPEN_LOGIN.search(word) or _ends_with_start_of(word, b"https:"):
            return True
        return any(_ends_with_start_of(word, secret) for secret in self._secrets)

    def _masked(self, data: bytes) -> bytes:
        if b"\x1b" in data and self._has_secret(_ESCAPE_BYTES.sub(b"", data)):
            data = b"".join(map(self._without_colours, data.splitlines(keepends=True)))
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        return _LOGIN_BYTES.sub(f"://{MASK}@".encode(), data) if b"@" in data else data

    def _without_colours(self, line: bytes) -> bytes:
        """Strips the colour codes from a line that holds a secret, since codes inside the secret would hide it."""
        plain = _ESCAPE_BYTES.sub(b"", line)
        return plain if self._has_secret(plain) else line

    def _has_secret(self, data: bytes) -> bool:
        return any(secret in data for secret in self._secrets) or (b"@" in data and bool(_LOGIN_BYTES.search(data)))


def _ends_with_start_of(word: bytes, secret: bytes) -> bool:
    start = max(len(word) - len(secret), -1)
    while (start := word.find(secret[:1], start + 1)) >= 0:
        if secret.startswith(word[start:]):
            return True
    return False
