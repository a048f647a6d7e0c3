"""Writes the log that `tipc --debug` asks for. Users paste it into bug reports, so it must hold no secret."""

import logging
import platform
import re
import shlex
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version

from tipc.cli.messages import masker, say
from tipc.execute.debug import masked_logger
from tipc.masking import MASK, Masker

_logger = masked_logger("tipc")
# Only the matrix says which settings are secrets, and it has not been read yet, so all their values are hidden.
_SETTINGS = ("--set", "--edit", "--append", "--executor-option")


class _MaskingHandler(logging.Handler):
    def __init__(self, settings: Iterable[str]) -> None:
        super().__init__()
        self._hide_settings = Masker({})
        for value in settings:
            self._hide_settings.learn(value)

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        masker().learn_from(text)
        for line in self._hide_settings(masker()(text)).split("\n"):
            say(line)


def start_logging() -> None:
    arguments = list(_split_values(sys.argv[1:]))
    handler = _MaskingHandler(value for _, value in arguments)
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    _logger.addHandler(handler)
    _logger.setLevel(logging.DEBUG)
    # The traceback is part of the message, since only that is masked for the secrets of a matrix.
    sys.excepthook = lambda *crash: _logger.critical("crashed\n%s", "".join(traceback.format_exception(*crash)).strip())
    kernel = f"{platform.system()} {platform.release()} {platform.machine()}"
    _logger.debug("tipc %s, Python %s, %s", version("tipc"), platform.python_version(), kernel)
    masker().learn_from(shlex.join(sys.argv))  # This finds a secret in two words, as in `--token VALUE`.
    _logger.debug("arguments: %s", shlex.join(masker()(word) + (MASK if value else "") for word, value in arguments))


def log_traceback(error: BaseException | None) -> None:
    """Logs the traceback of an error and of its causes, but not their messages, which may quote a secret."""
    while error is not None:
        frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        _logger.debug("traceback of %s:\n%s", type(error).__name__, frames)
        error = error.__cause__ or error.__context__


def _split_values(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Splits each command-line argument into a part that is safe to log and a value that may be a secret.

    For example, `--set=token=abc` gives `("--set=token=", "abc")`.
    """
    for previous, word in zip(["", *words], words, strict=False):
        option, _, rest = word.partition("=")
        setting = word if previous in _SETTINGS else rest if option in _SETTINGS else ""
        value = "".join(re.split("[=:]", setting, maxsplit=1)[1:])
        yield word.removesuffix(value), value
