"""Defines what is sent to the machine that runs a command, and what comes back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

TOKEN_VARIABLE = "TIPC_JOB_TOKEN"
# A cluster's node offers several free ports, since one may be promised to a job that has not opened it yet.
OFFERED_PORTS = 4
# Python holds its output back when that is a pipe, which would spoil live logs and lose a hung job's.
# CUDA numbers the cards by speed unless it is told to follow the bus, as nvidia-smi and the driver's library do.
DEFAULT_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PADDLE_TRAINER_ID", "LOCAL_RANK")  # the first counts
_LONGEST_ARGUMENT = 30_000  # characters, of up to four bytes; Linux takes 128 kB


class Command(NamedTuple):
    """Holds a job's shell text, with all that is needed to start it."""

    text: str  # for bash
    cwd: str  # absolute
    env: Mapping[str, str]  # on top of tipc's own environment
    preload: Sequence[str] = ()  # modules; if possible, the command is forked from a process that has imported them
    # Descriptors of which a copy stays open until all its processes are gone, even if tipc is killed. The command does
    # not inherit them. The caller closes its own, at any time after the start was asked for. Once tipc is gone,
    # whatever can be read from them is thrown away.
    held: Sequence[int] = ()
    has_mark: bool = False  # the first of `held` is the run's mark, which is touched once the processes are gone


class Dump(NamedTuple):
    """Holds the stacks of one Python process."""

    pid: int
    parent: int
    rank: str  # digits, or empty
    text: str = ""  # as the faulthandler module writes it
    problem: str = ""  # why there is none, if that is known


class Exit(NamedTuple):
    """Says how a command ended, or why it could not be started."""

    code: int | None  # as bash would give it; `None` where the command could not be started
    seconds: float | None = None  # by the supervisor's clock, which is right even if tipc was held up
    peak_kilobytes: int | None = None
    problem: str = ""  # why it could not be started
    folder: str | None = None  # the command's folder, if that is why it could not be started
    objection: str = ""  # why a command that had started warm must start again cold
    dumps: Sequence[Dump] = ()  # the stacks of a command that was stopped as hung


def bash_words(text: str) -> list[str]:
    """Returns the arguments with which bash runs this text. A long text goes in pieces, which bash joins again."""
    words = ["-e", "-o", "pipefail", "-c"]
    if len(text) <= _LONGEST_ARGUMENT:
        return [*words, text]
    pieces = [text[start : start + _LONGEST_ARGUMENT] for start in range(0, len(text), _LONGEST_ARGUMENT)]
    joined = "".join(f"${{{number}}}" for number in range(1, len(pieces) + 1))
    return [*words, f'eval "set --; {joined}"', "bash", *pieces]


def encode(text: str) -> bytes:
    """Encodes text as UTF-8 whatever the locale, so that a command gets the same bytes as the matrix file held."""
    return text.encode(errors="surrogateescape")
