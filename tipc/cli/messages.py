"""Prints notes and warnings to standard error, with secrets masked."""

import os
import sys
from contextlib import suppress
from functools import cache

from tipc.masking import Masker, is_secret_name
from tipc.text import one_line


def say(text: str) -> None:
    with suppress(OSError):  # A terminal that has gone away is no reason to stop.
        print(one_line(masker()(text)), file=sys.stderr, flush=True)


@cache
def masker() -> Masker:
    """Returns the object that hides secrets in messages. It learns them from the environment and the command line."""
    mask = Masker(os.environ)
    for word in sys.argv:
        name, _, value = word.removeprefix("--set=").partition("=")
        mask.learn_from(word)
        if is_secret_name(name):
            mask.learn(value)
    return mask


def note(text: str) -> None:
    say(f"tipc: {text}")
