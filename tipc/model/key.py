"""Defines a result's key, a fingerprint of the job's inputs. A result is reused only while its key is the same."""

import hashlib
from typing import NamedTuple


class Key(NamedTuple):
    """Holds fingerprints of a job's inputs, such as its command and files, to tell whether a result can be reused.

    A field is empty if tipc could not compute it.
    """

    job: str  # This covers the command, folder and variables, and every step key that can change a result.
    files: str
    environment: str  # This has one digest for each table of environment facts, separated by spaces.


class Difference(NamedTuple):
    """Says why an earlier result cannot be reused."""

    text: str  # An example is `net.py has changed`.
    advice: str = ""  # It says how the user could keep such a change from counting.


def digest(facts: object) -> str:
    return hashlib.blake2s(ascii(facts).encode(), digest_size=12).hexdigest()
