"""The environment part of a job's key."""

from collections.abc import Sequence

from tipc.model.environment import Facts, Tables
from tipc.model.job import Job
from tipc.model.key import Difference


class Environments:
    def __init__(self, executor: Sequence[str], has_pool: bool, ignored: Sequence[str]) -> None:
        """`executor` is its name and its options, and `ignored` are the patterns of `--ignore-env`."""
        self.tables: dict[str, Facts] = {}

    def digests(self, job: Job) -> str:
        """Of the tables that describe its environment now. It is empty where that cannot be read."""
        return ""

    def difference(self, job: Job, digests: str, recorded: Tables) -> Difference | None:
        """Why a result with these digests does not count any more."""
        return Difference("its environment is not known")
