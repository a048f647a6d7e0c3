"""Finds a `~/` that bash does not expand, because it is in quotes or follows `--option=`."""

import re

from tipc.shell.position import Position, advance

_IN_COMMAND = re.compile(r"""(?:(?<![^\s=(;&|<>])["'](?:--?[\w.-]+=)?|(?<!\S)--?[\w.-]+=)(?=~/)""")
# Such a command hands its words to a second shell, which does expand the `~`.
is_read_again = re.compile(r"\b(?:ssh|scp|rsync|eval|trap)\s|sh\s+-\w*c\s").search


def has_unexpanded_tilde(text: str) -> bool:
    if is_read_again(text):
        return False
    position, done = Position(), 0
    for match in _IN_COMMAND.finditer(text):
        position, done = advance(position, text[done : match.start()]), match.start()
        if position.nesting[-1:] in ((), ("(",)):  # No outer quote, comment or here-document is open.
            return True
    return False
