"""A command, as it is handed to the machine that runs it."""

from collections.abc import Mapping
from typing import NamedTuple

BASH_FLAGS = ("-e", "-o", "pipefail", "-c")
TOKEN_VARIABLE = "TIPC_JOB_TOKEN"
OWN_THREADS = "tipc-"  # how the names of tipc's threads begin, where those start no process
OFFERED_PORTS = 4  # by a node of a cluster, since one may be promised to a job that has not opened it yet
# Python holds its output back when that is a pipe, which would spoil live logs and lose a hung job's.
DEFAULT_ENVIRONMENT = {"PYTHONUNBUFFERED": "1"}


class Command(NamedTuple):
    text: str  # for bash, with BASH_FLAGS
    cwd: str  # absolute
    env: Mapping[str, str]  # on top of tipc's own environment
