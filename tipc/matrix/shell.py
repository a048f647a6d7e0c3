"""Renders a command's templates, and quotes each inserted value so that the shell reads it as text, not as syntax."""

from collections.abc import Iterable

from tipc.matrix.expression import Values
from tipc.matrix.limits import check_size
from tipc.matrix.template import Template
from tipc.matrix.words import Raw
from tipc.model.values import BadValue
from tipc.shell.position import Position, advance
from tipc.shell.quoting import Unsafe, check_documents, quote, would_be_syntax

_OUTSIDE = Position(last="x")  # This is inside a word, with no quotes open.


def render_command(parts: Iterable[Template], values: Values) -> str:
    """Renders the templates and joins them with spaces, quoting each inserted value for its place in the command."""
    try:
        return _render(parts, values)
    except Unsafe as error:
        raise BadValue(str(error)) from None


def _render(parts: Iterable[Template], values: Values) -> str:
    out: list[str] = []
    position, inserted = Position(), 0
    unread = 0  # The parser has not seen `out[unread:]`. It reads those together, since a word may span two pieces.
    in_documents: list[tuple[int, str]] = []  # Each pair is a value's index in `out` and its here-document.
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
                words = list(map(str, value)) if isinstance(value, (list, tuple)) else [str(value)]
                text = quote(words, position)
                check_size(inserted := inserted + len(text))
                if would_be_syntax(text, position, out, part.pieces[index + 1 : index + 2]):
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
        check_documents(command, out, in_documents)
    if "\0" in command:
        raise BadValue("a command cannot hold a NUL character")
    return command
