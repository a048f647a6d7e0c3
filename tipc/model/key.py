"""Defines a result's key: digests of all that the result depends on. A result is reused only if its key matches."""

import hashlib
from typing import NamedTuple


class Key(NamedTuple):
    """Holds the digests of what a result depends on. A part is empty if tipc could not work it out."""

    job: str  # its command, folder and variables, and every key that can change a result
    files: str
    environment: str  # one digest for each table of facts, with spaces between them


class Difference(NamedTuple):
    """Says why an earlier result cannot be reused."""

    text: str  # as in `net.py has changed`
    advice: str = ""  # how the user could keep such a change from counting


def digest(facts: object) -> str:
    return hashlib.blake2s(ascii(facts).encode(), digest_size=12).hexdigest()
