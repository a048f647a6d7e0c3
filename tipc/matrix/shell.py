"""Puts values into shell text so that they stay text, wherever they land."""

import re
import shlex
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import NamedTuple

from tipc.matrix.expression import Values
from tipc.matrix.limits import check_size
from tipc.matrix.template import Template
from tipc.matrix.words import Raw, as_text
from tipc.model.values import BadValue

is_plain = re.compile(r"[\w@%+=:,./-]+", re.ASCII).fullmatch

_CLOSER = {"'": "'", "$'": "'", '"': '"', "`": "`", "(": ")", "${": "}", "((": "))", "$[": "]", "#": "\n"}
_OPENER = re.compile(r"\$\(\(|\$\(|\$\{|\$\[|`|\$'|\(\(|[('\"]")
_OPENER_IN_QUOTES = re.compile(r"\$\(\(|\$\(|\$\{|\$\[|`")
_HERE_DOCUMENT = re.compile(r"<<(-?)[ \t]*((?:'[^'\n]*'|\"[^\"\n]*\"|[^\s;&|<>()'\"])+)")
_NOTHING = "${0:+}"  # expands to no text, for where `""` would not
_CODE = ("(", "case")
_CASE = re.compile(r"(case|esac)(?![^\s;&|)])")
_NOT_A_PROGRAM = re.compile(
    r"[A-Za-z_]\w*\+?=[\w@%+=:,./-]*|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|until|while"
)
_ENDS_IN_VARIABLE = re.compile(r"\$[A-Za-z_]\w*(?:\\\n)*\Z")
_BEFORE_COMMAND = re.compile(r"(?:\A|[\n;&|()]|(?<![^\s;&|(])(?:if|then|elif|else|while|until|do|[{!]))[ \t]*\Z")


class Position(NamedTuple):
    """Where bash's parser stands after some text."""

    # Openers not yet closed. A here-document is `<< WORD` or `<<-WORD`, and starts with `<'` if the word was quoted.
    nesting: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()  # here-documents that begin on the next line
    last: str = "\n"  # the last character, with "$x" for the end of a variable and "x" for one that was escaped


_OUTSIDE = Position(last="x")  # within a word, and in no quotes


def render_command(parts: Iterable[Template], values: Values) -> str:
    """Join the parts with spaces, quoting each value for the place where it stands."""
    out: list[str] = []
    position, inserted = Position(), 0
    unread = 0  # the shell text in `out` from here on is read as a whole, since a word may span two pieces
    in_documents: list[tuple[int, str]] = []  # each value's place in `out`, and the here-document around it
    for part in parts:
        if out and out[-1] != " " and part.pieces:
            out.append(" ")
        for index, piece in enumerate(part.pieces):
            if isinstance(piece, str):
                text = piece
            elif isinstance(value := piece.evaluate(values), Raw):
                text = value
                check_size(inserted := inserted + len(text))
            else:
                if unread < len(out):
                    position = advance(position, "".join(out[unread:]))
                text = _quote(value, position)
                check_size(inserted := inserted + len(text))
                if _would_be_syntax(text, position, out, part.pieces[index + 1 : index + 2]):
                    text = f"'{text}'"
                if position.nesting:
                    in_documents += [(len(out), each) for each in position.nesting if each.startswith("<")]
                out.append(text)
                unread = len(out)
                position = _OUTSIDE if position[:2] == _OUTSIDE[:2] else advance(position, "x")
                continue
            if text:
                out.append(text)
    command = "".join(out[:-1] if out[-1:] == [" "] else out)
    if in_documents:
        _check_documents(command, out, in_documents)
    if "\0" in command:
        raise BadValue("a command cannot hold a NUL character")
    return command


def unclosed(text: str) -> str | None:
    """The quote or bracket that `text` leaves open."""
    return next((opener for opener in advance(Position(), text + "\n" * ("\n" in text)).nesting if opener != "#"), None)


def _check_documents(command: str, pieces: list[str], values: list[tuple[int, str]]) -> None:
    """Bash goes through a here-document's lines before it looks at any quoting in them."""
    starts = list(accumulate(map(len, pieces), initial=0))
    for index, document in values:
        text, before = pieces[index], command[command.rfind("\n", 0, starts[index]) + 1 : starts[index]]
        if any(_ends(document, line) for line in (before + text + _line_at(command, starts[index + 1])).split("\n")):
            raise BadValue(f"{text!r} would end the here-document early; choose another word than {document[3:]}")
        if document[1] != "'" and "\\\n" in text.replace("\\\\", ""):
            raise BadValue(f"{text!r} would lose its backslash and line break here; use double quotes")
        if document[2] == "-" and ("\n\t" in text or (text.startswith("\t") and not before.strip("\t"))):
            raise BadValue(f"{text!r} would lose its tabs in a here-document with <<-; use <<")


def _ends(document: str, line: str) -> bool:
    return (line.lstrip("\t") if document[2] == "-" else line) == document[3:]


def _would_be_syntax(text: str, position: Position, before: list[str], after: Sequence[object]) -> bool:
    """Whether bash would take a plain word for something else here."""
    if position.nesting and position.nesting[-1] not in _CODE:
        return False
    if text.isdigit():  # as in `2>file`
        return bool(after) and isinstance(after[0], str) and after[0].startswith(("<", ">"))
    if position.last == "\n":
        return _NOT_A_PROGRAM.fullmatch(text) is not None
    return "," in text and bool(is_plain(text)) and "{" in "".join(before[-8:]).rpartition(" ")[2]  # as in `{a,b}`


def _quote(value: object, position: Position) -> str:
    text = as_text(value)
    if not position.nesting and position.last != "$x" and is_plain(text):
        return text
    inside = position.nesting[-1] if position.nesting and position.nesting[-1] not in _CODE else "("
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
        raise BadValue(f"{text!r} cannot be quoted inside `…` or $((…)), or straight after $ or \\; use $(…) or | raw")
    if "${" in position.nesting and _is_unsafe_in_braces(text, position.nesting):
        raise BadValue(f"{text!r} cannot be quoted at this place in ${{…}}; put it in a shell variable first")
    if inside == "(":
        return shlex.join(map(str, value)) if isinstance(value, list | tuple) else shlex.quote(text)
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
    """In `"${x:-'…'}"` the single quotes do not quote, and in a here-document's `${…}` a double one has no escape."""
    since_code = list(takewhile(lambda opener: opener not in _CODE, reversed(nesting)))
    in_document = any(opener.startswith("<") for opener in since_code)
    if nesting[-1] in ("'", "$'") and (in_document or '"' in since_code):
        return re.search(r"""[$`\\"']""", text) is not None
    return in_document and '"' in text


def _quote_in_document(text: str, document: str, last: str) -> str:
    if document[1] == "'":
        return text
    if last in ("$", "\\") and not is_plain(text):
        raise BadValue(f"{text!r} cannot be quoted straight after {last}")
    return (_NOTHING if last == "$x" else "") + re.sub(r"[$`\\]", r"\\\g<0>", text)


@lru_cache(maxsize=8192)
def advance(position: Position, text: str) -> Position:
    nesting, documents, last = list(position.nesting), list(position.documents), position.last
    if not nesting and not documents and last != "\\" and not re.search(r"""['"`$(#<\\]""", text):
        return Position(last=text[-1:] or last)
    index = 0
    while index < len(text):
        inside = nesting[-1] if nesting else ""
        char, step = text[index], 1
        in_code = inside in ("", "`", *_CODE)
        escapes = inside not in ("'", "#") and not inside.startswith("<'")
        line = _line_at(text, index) if last == "\n" and inside.startswith("<") else None
        # Where the text ends with the line, a value may still follow on it.
        if line is not None and _ends(inside, line) and index + len(line) < len(text):
            nesting.pop()
            step = len(line)
        elif last == "\\" and escapes:
            char = "x"
        elif escapes and text.startswith("\\\n", index):  # bash removes both, and goes on as it was
            char, step = last, 2
        elif inside in _CLOSER and text.startswith(_CLOSER[inside], index):
            nesting.pop()
            if inside == "#":
                continue  # the line break may also start a here-document
            char, step = "x", len(_CLOSER[inside])
        elif inside in ("'", "$'", "#") or inside.startswith("<'"):
            pass
        elif match := (_OPENER_IN_QUOTES if inside.startswith(('"', "<")) else _OPENER).match(text, index):
            nesting.append({"$(": "(", "$((": "(("}.get(match[0], match[0]))
            char, step = match[0][-1], len(match[0])
        elif inside in _CODE and last in " \t\n;&|(" and (match := _CASE.match(text, index)):
            # The `)` after a pattern must not end a `$(`.
            if match[1] == "case" and _BEFORE_COMMAND.search(text, max(index - 200, 0), index):
                nesting.append("case")
            elif match[1] == "esac" and inside == "case":
                nesting.pop()
        elif in_code and char == "#" and last in " \t\n;&|(":
            nesting.append("#")
        elif in_code and last != "<" and (match := _HERE_DOCUMENT.match(text, index)):
            word = re.sub(r"['\"\\]", "", match[2])
            documents.append(("<<" if word == match[2] else "<'") + (match[1] or " ") + word)
            char, step = "x", len(match[0])
        elif in_code and char == "\n" and documents:
            nesting += reversed(documents)
            documents.clear()
        last = char
        index += step
    return Position(tuple(nesting), tuple(documents), "$x" if _ENDS_IN_VARIABLE.search(text) else last)


def _line_at(text: str, index: int) -> str:
    end = text.find("\n", index)
    return text[index:] if end < 0 else text[index:end]
