"""Finds where a command sets or unsets certain environment variables."""

import re

# This word includes any `$(…)`, and ends at the quote that closes a `bash -c '…'`.
_WORD = r"""(?>(?:"[^"]*"|'[^']*'|\$\([^)]*\)|[^\s;&|)"'])*)"""
_BLANK = r"(?:[ \t]|\\\n)"
# After one of these, bash or `env` takes NAME=value as an assignment, and not as an argument, as `echo` would.
_START = (
    r"""(?:\A|[\n;&|({!`]|\bin\s+[^\s()]+\)|;;\s*[^\s()]+\)|(?:sh\s+-\w*c|eval)\s+["']"""
    r"|\b(?:then|else|do|if|elif|while|until|time|sudo|export|env(?:\s+-u\s+\w+)*|declare)\s)"
)
_ASSIGNMENTS = re.compile(rf"""{_START}(?>{_BLANK}*)((?>(?:(?:["']?\w+=|-){_WORD}["']?(?>{_BLANK}*))+))""")


def assignments(command: str, names: str) -> list[tuple[str, str]]:
    """Returns the name and value of each assignment to a variable that matches the regex `names`.

    The value is as written, with its quotes.
    """
    assignment = re.compile(rf"(?<![\w-])({names})=({_WORD})")
    return [found for words in _ASSIGNMENTS.findall(command) for found in assignment.findall(words)]


def first_unset(command: str, names: str) -> str | None:
    """Returns the first variable that the command removes with `unset` or `env -u`.

    Only variables that match the regex `names` count.
    """
    found = re.search(rf"(?:\bunset(?: +[\w-]+)*?|\benv(?: +[\w=-]+)*? +(?:-u|--unset))[ =]+({names})\b", command)
    return found[1] if found else None
