"""Defines a command to run and the record of how it ended. Both can be sent between machines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

TOKEN_VARIABLE = "TIPC_JOB_TOKEN"
# A cluster's node offers several free ports, since one may be promised to a job that has not opened it yet.
OFFERED_PORTS = 4
# Python holds its output back when that is a pipe, which would spoil live logs and lose a hung job's.
# CUDA numbers the cards by speed unless it is told to follow the bus, as nvidia-smi and the driver's library do.
DEFAULT_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
# The first of these that is set gives a process's rank.
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PADDLE_TRAINER_ID", "LOCAL_RANK")
_LONGEST_ARGUMENT = 30_000  # Linux takes 128 kB, and a character has up to four bytes.


class Command(NamedTuple):
    """Holds a job's shell text, with its working folder and environment."""

    text: str
    cwd: str  # This path is absolute.
    env: Mapping[str, str]  # These variables are added to tipc's own.
    preload: Sequence[str] = ()  # If possible, the command is forked from a process that has imported these modules.
    # The supervisor keeps these descriptors open until the job is gone, even if tipc is killed. The job does not
    # inherit them, and the caller may close its own copies. If tipc dies, the supervisor discards what they deliver.
    held: Sequence[int] = ()
    has_mark: bool = False  # The supervisor touches the first file in `held`, to record when the job ended.


class Dump(NamedTuple):
    """Holds the stacks of one Python process."""

    pid: int
    parent: int
    rank: str  # This is empty if the process has no rank.
    text: str = ""  # This is the output of `faulthandler`.
    problem: str = ""  # This says why there is no text, if that is known.


class Exit(NamedTuple):
    """Says how a command ended, or why it could not be started."""

    code: int | None  # This is the status that bash would give, or `None` if the command could not start.
    seconds: float | None = None  # The supervisor measures this, so it is right even if tipc was held up.
    peak_kilobytes: int | None = None
    problem: str = ""  # This says why the command could not start.
    folder: str | None = None  # This is set if the command's working folder was the problem.
    objection: str = ""  # This says why a warm start was given up, so that the command must run again cold.
    dumps: Sequence[Dump] = ()  # A command that was stopped as hung has these stacks.


def bash_words(text: str) -> list[str]:
    """Returns the arguments that make bash run `text` with `-e` and `pipefail`.

    Linux limits the length of one argument, so a long text is passed in pieces, which bash joins again.
    """
    words = ["-e", "-o", "pipefail", "-c"]
    if len(text) <= _LONGEST_ARGUMENT:
        return [*words, text]
    pieces = [text[start : start + _LONGEST_ARGUMENT] for start in range(0, len(text), _LONGEST_ARGUMENT)]
    joined = "".join(f"${{{number}}}" for number in range(1, len(pieces) + 1))
    return [*words, f'eval "set --; {joined}"', "bash", *pieces]


def encode(text: str) -> bytes:
    """Encodes text as UTF-8 whatever the locale, so that a command gets the same bytes as the matrix file held."""
    return text.encode(errors="surrogateescape")
