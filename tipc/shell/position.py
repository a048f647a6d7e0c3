"""Follows bash's parser through some text, to learn which quotes, brackets and here-documents are open."""

import re
from functools import lru_cache
from typing import NamedTuple

CODE = ("(", "case")  # Inside these, bash reads text as commands again.
_CLOSER = {"'": "'", "$'": "'", '"': '"', "`": "`", "(": ")", "${": "}", "((": "))", "$[": "]", "#": "\n"}
_OPENER = re.compile(r"\$\(\(|\$\(|\$\{|\$\[|`|\$'|\(\(|[('\"]")
_OPENER_IN_QUOTES = re.compile(r"\$\(\(|\$\(|\$\{|\$\[|`")
_HERE_DOCUMENT = re.compile(r"<<(-?)[ \t]*((?:'[^'\n]*'|\"[^\"\n]*\"|[^\s;&|<>()'\"])+)")
_CASE = re.compile(r"(case|esac)(?![^\s;&|)])")
_ENDS_IN_VARIABLE = re.compile(r"\$[A-Za-z_]\w*(?:\\\n)*\Z")
_BEFORE_COMMAND = re.compile(r"(?:\A|[\n;&|()]|(?<![^\s;&|(])(?:if|then|elif|else|while|until|do|[{!]))[ \t]*\Z")


class Position(NamedTuple):
    """Describes where bash's parser stands after some text."""

    # These openers are not yet closed. A here-document is `<< WORD` or `<<-WORD`, with `<'` if the word was quoted.
    nesting: tuple[str, ...] = ()
    documents: tuple[str, ...] = ()  # These here-documents begin on the next line.
    last: str = "\n"  # This is the last character. It is "$x" after a variable, and "x" after an escaped character.


def unclosed(text: str) -> str | None:
    """Returns the quote or bracket that `text` leaves open, if any."""
    return next((opener for opener in advance(Position(), text + "\n" * ("\n" in text)).nesting if opener != "#"), None)


@lru_cache(maxsize=8192)
def advance(position: Position, text: str) -> Position:
    """Reads `text` as bash would, starting in the state `position`, and returns the parser's new state."""
    nesting, documents, last = list(position.nesting), list(position.documents), position.last
    if not nesting and not documents and last != "\\" and not re.search(r"""['"`$(#<\\]""", text):
        return Position(last=text[-1:] or last)
    index = 0
    while index < len(text):
        inside = nesting[-1] if nesting else ""
        char, step = text[index], 1
        in_code = inside in ("", "`", *CODE)
        escapes = inside not in ("'", "#") and not inside.startswith("<'")
        line = line_at(text, index) if last == "\n" and inside.startswith("<") else None
        # The text's last line cannot end a here-document yet, since a value may follow on it.
        if line is not None and ends_document(inside, line) and index + len(line) < len(text):
            nesting.pop()
            step = len(line)
        elif last == "\\" and escapes:
            char = "x"
        elif escapes and text.startswith("\\\n", index):  # Bash removes both characters.
            char, step = last, 2
        elif inside in _CLOSER and text.startswith(_CLOSER[inside], index):
            nesting.pop()
            if inside == "#":
                continue  # The line break may also start a here-document.
            char, step = "x", len(_CLOSER[inside])
        elif inside in ("'", "$'", "#") or inside.startswith("<'"):
            pass
        elif match := (_OPENER_IN_QUOTES if inside.startswith(('"', "<")) else _OPENER).match(text, index):
            nesting.append({"$(": "(", "$((": "(("}.get(match[0], match[0]))
            char, step = match[0][-1], len(match[0])
        elif inside in CODE and last in " \t\n;&|(" and (match := _CASE.match(text, index)):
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


def line_at(text: str, index: int) -> str:
    end = text.find("\n", index)
    return text[index:] if end < 0 else text[index:end]


def ends_document(document: str, line: str) -> bool:
    return (line.lstrip("\t") if document[2] == "-" else line) == document[3:]
