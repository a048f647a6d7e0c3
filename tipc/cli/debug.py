"""Writes the log that `tipc --debug` asks for. Users paste it into bug reports, so it must hold no secret."""

import logging
import platform
import re
import shlex
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from tipc.cli.messages import masker, say
from tipc.masking import MASK

_logger = logging.getLogger("tipc")
# Only the matrix says which settings are secrets, and it has not been read yet, so all their values are hidden.
_SETTINGS = ("--set", "--edit", "--append", "--executor-option")
_VALUE = re.compile(r"([=:]).*", re.DOTALL)


class _MaskingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        masker().learn_from(text)
        for line in masker()(text).split("\n"):
            say(line)


def start_logging() -> None:
    handler = _MaskingHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    _logger.addHandler(handler)
    _logger.setLevel(logging.DEBUG)
    sys.excepthook = lambda *crash: _logger.critical("crashed", exc_info=crash)
    kernel = f"{platform.system()} {platform.release()} {platform.machine()}"
    _logger.debug("tipc %s, Python %s, %s", version("tipc"), platform.python_version(), kernel)
    masker().learn_from(shlex.join(sys.argv))  # finds a secret in two words, as in `--token VALUE`
    _logger.debug("arguments: %s", shlex.join(map(masker(), _without_values(sys.argv[1:]))))


def log_traceback(error: BaseException | None) -> None:
    """Log where an error and those behind it were raised. Their texts are left out, since they may quote a secret."""
    while error is not None:
        frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        _logger.debug("traceback of %s:\n%s", type(error).__name__, frames)
        error = error.__cause__ or error.__context__


def _without_values(words: Sequence[str]) -> Iterator[str]:
    for previous, word in zip(["", *words], words, strict=False):
        option, equals, setting = word.partition("=")
        if previous in _SETTINGS:
            yield _VALUE.sub(rf"\1{MASK}", word)
        elif option in _SETTINGS:
            yield option + equals + _VALUE.sub(rf"\1{MASK}", setting)
        else:
            yield word
