"""Cleans up a job's output, so that it is safe to show and to search."""

import codecs
import re

ESCAPE_SEQUENCE = re.compile(
    r"""\x1b(?:
        \[ [0-?]* [ -/]* [@-~]                          # colours and cursor moves
      | [\]PX^_] [^\x07\x1b\n]{0,2048} (?:\x07|\x1b\\)  # titles and links
      | [ -/]* [0-Z\\^-~]
    )""",
    re.VERBOSE,
)
_LONGEST_ESCAPE = 64
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def strip_controls(output: str) -> str:
    """Removes escape sequences and control characters. Keeps tabs, line feeds and carriage returns."""
    return _CONTROL.sub("", ESCAPE_SEQUENCE.sub("", output))


def one_line(text: str) -> str:
    """Escapes line breaks and control characters, so that a name or value cannot break the layout around it."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def size_text(size: float) -> str:
    """Formats a number of bytes in the units that `gpu_memory` takes."""
    return f"{size / (1 << 30):.1f} GB" if size >= 1 << 30 else f"{size / (1 << 20):.0f} MB"


class OutputDecoder:
    """Decodes output to harmless text, even if a character or an escape sequence is split between two pieces."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._line_is_open = self._in_use = False

    def feed(self, data: bytes, final: bool = False) -> str:
        if final and not self._in_use:
            return ""
        self._in_use = not final
        text, self._held = self._held + self._decoder.decode(data, final), ""
        start = text.rfind("\x1b", -_LONGEST_ESCAPE)
        if start >= 0 and not final and "\n" not in text[start:] and not ESCAPE_SEQUENCE.match(text, start):
            text, self._held = text[:start], text[start:]
        if text := strip_controls(text):
            self._line_is_open = not text.endswith("\n")
        if final and self._line_is_open:
            self._line_is_open = False
            text += "\n"
        return text
