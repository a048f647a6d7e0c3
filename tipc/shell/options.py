"""Finds the named values in a command, such as `--token abc`, `TOKEN=abc` and curl's `-H "Token: abc"`."""

import re
from collections.abc import Iterator

# An apostrophe splits a quoted value, as in 'it'"'"'s'. Any other quote after a value may close a `bash -c "…"`.
_APOSTROPHE = re.compile(r"""'(?:"'"|\\')'""")
_QUOTED = rf"""(?>"(?:[^"\\]|\\.)*"|'(?:[^']|{_APOSTROPHE.pattern})*')"""
_OPTION = re.compile(rf"""(?<![\w-])(?:--([\w-]+) +(?!-)|([\w-]+)=)(?=({_QUOTED}|[^\s&;|)'"]+))""", re.DOTALL)
_HEADER = re.compile(r"""(?:-H|--header)[ =]*["']([\w-]+): *(?:[A-Za-z]+ +)?([^\s'"]+)""")


def named_values(text: str) -> Iterator[tuple[str, str]]:
    """Yields each named value in a command or URL. For example, `--token 'abc'` gives `("token", "abc")`."""
    options = [(option or variable, value) for option, variable, value in _OPTION.findall(text)]
    for name, value in (*options, *_HEADER.findall(text)):
        if value.startswith("'"):
            yield name, _APOSTROPHE.sub("'", value[1:-1])
        elif value.startswith('"'):
            # Yield both spellings: with the backslashes as written, and as the program gets the value.
            yield name, value[1:-1]
            yield name, re.sub(r'\\([$`"\\])', r"\1", value[1:-1])
        else:
            yield name, value
