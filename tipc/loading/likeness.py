"""Tells TOML matrices from other tools' TOML files. It searches the raw text, since a broken matrix may not parse."""

import os
import re

from tipc.errors import edit_distance

# These tools have an `include`, a `run` or `[vars]` of their own.
_OTHER_TOOLS = ("pyproject.toml", "ruff.toml", "taplo.toml", "cargo.toml", "mise.toml", "wrangler.toml")
_OTHER_WORDS_FOR_INCLUDE = re.compile(r"(extend|import|inherit|use|base|parent|from)s?")
_HEADER = re.compile(r"(?m)^[ \t]*\[\[?[\w \t\"'.-]+\]\]?[ \t]*(?:#.*)?$")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
_OWN_TABLE = re.compile(r"""(?im)^[ \t]*\[[ \t]*["']?(?:(?:steps|axes)["']?[ \t]*[].]|step\.)""")
_OWN_KEY = re.compile(r"""(?im)^[ \t]*["']?steps["']?(?:\.|[ \t]*=[ \t]*\{)""")
_VARS = re.compile(r"(?m)^[ \t]*(?:\[[ \t]*vars[ \t]*[].]|vars\.)")
_RUN = re.compile(r"""(?m)(?:^|[{,.])[ \t]*["']?run["']?[ \t]*[=:]""")
# The first word of a line, whatever stands around it, unless it is a key with numbers.
_FIRST_WORD = re.compile(r"(?m)^[^\w\n]{0,40}([A-Za-z][\w-]{2,11})(?![\w-])(?![ \t]*=[ \t[]*[0-9])")
_VALUE = re.compile(r"[^\n[]{0,400}(?:\[[^]]{0,4000})?")
_FILE_NAME = re.compile(r"[\w~./*-]+")


def is_matrix(text: str, path: str) -> bool:
    """Tells whether the file looks like a matrix: it has steps or axes, or includes a file that has them.

    Misspelt keys count too, such as `inclde` for `include`.
    """
    if _has_steps_or_axes(text):
        return True
    if os.path.basename(path).lower() in _OTHER_TOOLS:
        return False
    text = _COMMENT.sub("", text)
    has_vars = _VARS.search(text) is not None
    if has_vars and _RUN.search(text):
        return True
    # An `include` that has slipped under `[vars]` counts too.
    for line in _FIRST_WORD.finditer(text if has_vars else _head(text)):
        key = line[1].lower()
        is_include = _is_near(key, "include", 2) and not key.startswith("ex")
        if is_include or _OTHER_WORDS_FOR_INCLUDE.fullmatch(key):
            value = _VALUE.match(text, line.end())
            names = _FILE_NAME.findall(value[0]) if value else []
            files = [name for name in names if name.lower().endswith(".toml")]
            if is_include and files:
                return True
            # With any other value, only the file that it names can tell.
            files = [f"{name.removesuffix('.tml')}.toml" for name in names] if is_include else files
            if any(_is_file_with_steps(os.path.join(os.path.dirname(path), name)) for name in files):
                return True
    return False


def start_of(path: str, size: int) -> str | None:
    """Returns the text in a file's first `size` bytes, or `None` if it cannot be read."""
    try:
        with open(path, "rb") as file:
            start = file.read(size)
    except OSError:
        return None
    # Dropping NULs lets a file that was saved as UTF-16 be reported, and not passed over.
    return start.replace(b"\0", b"").decode("utf-8-sig", errors="ignore").replace("\r\n", "\n").replace("\r", "\n")


def _has_steps_or_axes(text: str) -> bool:
    if _OWN_TABLE.search(text) or _OWN_KEY.search(_head(text)):
        return True
    if not _RUN.search(text):
        return False
    return any(_is_near(word.lower(), "steps", 1) for word in set(_FIRST_WORD.findall(_COMMENT.sub("", text))))


def _is_file_with_steps(path: str) -> bool:
    return os.path.isfile(path) and _has_steps_or_axes(start_of(path, 100_000) or "")


def _head(text: str) -> str:
    return _HEADER.split(text, maxsplit=1)[0]


def _is_near(word: str, meant: str, typos: int) -> bool:
    return abs(len(word) - len(meant)) <= typos and edit_distance(word, meant) <= typos
