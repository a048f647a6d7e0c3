"""Makes what a job printed safe to show and to search."""

import re

ESCAPE_SEQUENCE = re.compile(
    r"""\x1b(?:
        \[ [0-?]* [ -/]* [@-~]                          # colours and cursor moves
      | [\]PX^_] [^\x07\x1b\n]{0,2048} (?:\x07|\x1b\\)  # titles and links
      | [ -/]* [0-Z\\^-~]
    )""",
    re.VERBOSE,
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def strip_controls(output: str) -> str:
    """Drop escape sequences and control characters, but for tabs, line feeds and carriage returns."""
    return _CONTROL.sub("", ESCAPE_SEQUENCE.sub("", output))


def one_line(text: str) -> str:
    """Spell out line breaks and control characters, so that a name or value cannot disturb its surroundings."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
