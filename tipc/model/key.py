"""Defines the key of a result, which sums up all that it depends on. It is reused only while its key is the same."""

import hashlib
from typing import NamedTuple


class Key(NamedTuple):
    """Each part is a digest, or is empty where tipc could not find it out."""

    job: str  # its command, folder and variables, and every key that can change a result
    files: str
    environment: str  # one digest for each table of facts, with spaces between them


class Difference(NamedTuple):
    """Says why an earlier result cannot be reused."""

    text: str  # as in `net.py has changed`
    advice: str = ""  # how the user could keep such a change from counting


def digest(facts: object) -> str:
    return hashlib.blake2s(ascii(facts).encode(), digest_size=12).hexdigest()
