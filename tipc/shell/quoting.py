"""Quotes a value so that bash reads it as plain text, whatever quotes or brackets surround it in the command."""

import re
import shlex
from collections.abc import Sequence
from itertools import accumulate, takewhile

from tipc.shell.position import CODE, Position, ends_document, line_at

is_plain = re.compile(r"[\w@%+=:,./-]+", re.ASCII).fullmatch  # Such text needs no quotes.

_NOTHING = "${0:+}"  # This expands to nothing, even where `""` would stay as two quotes.
_NOT_A_PROGRAM = re.compile(
    r"[A-Za-z_]\w*\+?=[\w@%+=:,./-]*|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|until|while"
)


class Unsafe(Exception):
    """Raised when no quoting would make bash read a value as plain text."""


def quote(words: Sequence[str], position: Position) -> str:
    """Quotes the words for insertion at `position`. Raises `Unsafe` if no quoting is safe there.

    Outside quotes, each word stays a separate argument. Inside quotes, the words are joined with spaces.
    """
    text = " ".join(words)
    if not position.nesting and position.last != "$x" and is_plain(text):
        return text
    inside = position.nesting[-1] if position.nesting and position.nesting[-1] not in CODE else "("
    if inside.startswith("<"):
        return _quote_in_document(text, inside, position.last)
    in_braces = "${" in position.nesting[-2:]
    # Keeps `$HOME{{ suffix }}` from naming another variable. In `"${…}"`, bash drops quotes before it reads names.
    gap = (_NOTHING if in_braces else '""') if position.last == "$x" and inside in ("(", '"', "${") else ""
    if is_plain(text):
        return gap + text
    if inside == "#":
        return text.replace("\n", " ")
    if "`" in position.nesting or inside in ("((", "$[") or (position.last in ("$", "\\") and inside != "'"):
        raise Unsafe(f"{text!r} cannot be quoted inside `…` or $((…)), or straight after $ or \\; use $(…) or | raw")
    if "${" in position.nesting and _is_unsafe_in_braces(text, position.nesting):
        raise Unsafe(f"{text!r} cannot be quoted at this place in ${{…}}; put it in a shell variable first")
    if inside == "(":
        return shlex.join(words)
    if inside == "'":
        # Bash 5.2 misreads a backslash in an array within $(…).
        return text.replace("'", "'\"'\"'" if position.nesting.count("(") > 1 else "'\\''")
    if inside == "$'":
        return re.sub(r"['\\]", r"\\\g<0>", text)
    escaped = re.sub(r'["$`\\]', r"\\\g<0>", text)
    # In `${…}`, bash takes `<(` for a command even inside quotes.
    escaped = escaped.replace("(", '""(') if in_braces else escaped
    return gap + (f'"{escaped}"' if inside == "${" else escaped)


def _is_unsafe_in_braces(text: str, nesting: tuple[str, ...]) -> bool:
    """Says whether the text is impossible to quote at this place inside `${…}`.

    Single quotes protect nothing in `"${x:-'…'}"`. In a here-document's `${…}`, a double quote cannot be escaped.
    """
    since_code = list(takewhile(lambda opener: opener not in CODE, reversed(nesting)))
    in_document = any(opener.startswith("<") for opener in since_code)
    if nesting[-1] in ("'", "$'") and (in_document or '"' in since_code):
        return re.search(r"""[$`\\"']""", text) is not None
    return in_document and '"' in text


def _quote_in_document(text: str, document: str, last: str) -> str:
    if document[1] == "'":
        return text
    if last in ("$", "\\") and not is_plain(text):
        raise Unsafe(f"{text!r} cannot be quoted straight after {last}")
    return (_NOTHING if last == "$x" else "") + re.sub(r"[$`\\]", r"\\\g<0>", text)


def would_be_syntax(text: str, position: Position, before: list[str], after: Sequence[object]) -> bool:
    """Says whether bash would read an unquoted word as syntax here, such as `done` at a command's start."""
    if position.nesting and position.nesting[-1] not in CODE:
        return False
    if text.isdigit():  # In `2>file`, the number would be a file descriptor.
        return bool(after) and isinstance(after[0], str) and after[0].startswith(("<", ">"))
    if position.last == "\n":
        return _NOT_A_PROGRAM.fullmatch(text) is not None
    # Inside braces, a comma would make a list, as in `{a,b}`.
    return "," in text and bool(is_plain(text)) and "{" in "".join(before[-8:]).rpartition(" ")[2]


def check_documents(command: str, pieces: list[str], values: list[tuple[int, str]]) -> None:
    """Refuses an inserted value that would break a here-document, for example by containing the line `EOF`."""
    # Quoting cannot help here, since bash reads the document's lines before it looks at quotes.
    starts = list(accumulate(map(len, pieces), initial=0))  # The pieces, joined together, make up `command`.
    for index, document in values:  # The value `pieces[index]` was inserted into this here-document.
        text, before = pieces[index], command[command.rfind("\n", 0, starts[index]) + 1 : starts[index]]
        if any(
            ends_document(document, line) for line in (before + text + line_at(command, starts[index + 1])).split("\n")
        ):
            raise Unsafe(f"{text!r} would end the here-document early; choose another word than {document[3:]}")
        if document[1] != "'" and "\\\n" in text.replace("\\\\", ""):
            raise Unsafe(f"{text!r} would lose its backslash and line break here; use double quotes")
        if document[2] == "-" and ("\n\t" in text or (text.startswith("\t") and not before.strip("\t"))):
            raise Unsafe(f"{text!r} would lose its tabs in a here-document with <<-; use <<")
