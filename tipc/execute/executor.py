"""What the runner asks of a place where jobs run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tipc.model.job import Job
from tipc.processes.command import Command, Dump, Exit


@dataclass(slots=True, eq=False)
class Launch:
    """One attempt at a job, or its `skip_if` command."""

    job: Job  # as planned: `job.rules.late_names` says whether the command depends on the cards or the port
    token: str  # 15 hex digits, unique; the command's environment holds it as TOKEN_VARIABLE
    cards: int  # how many a cluster must grant
    timeout: float | None  # the runner enforces it, from `Began` on
    # Takes the cards that a cluster granted (`None` locally), and a free port where the job uses `job.port`.
    command: Callable[[tuple[str, ...] | None, int | None], Command]
    log: str | None  # a new file, so only a node that shares the run folder can see it
    cpus: int | None = None  # how many a cluster must grant, in place of the run's default

    @property
    def wants_port(self) -> bool:
        return "job.port" in self.job.rules.late_names


class Began(NamedTuple):
    """The command is running; any time in a queue is over."""

    launch: Launch
    node: str
    host: str  # the address at which other jobs reach it
    cards: tuple[str, ...] | None = None  # as granted by a cluster


class Output(NamedTuple):
    launch: Launch
    data: bytes  # standard output and standard error together


class Ended(NamedTuple):
    """The command and all that it started are gone. Every launch gets exactly one of these, last."""

    launch: Launch
    exit_code: int | None  # 128 + N after signal N; `None` where there is none, and then `problem` says why
    problem: str = ""
    lost: bool = False  # its node went away, so it is tried again without using up a retry
    seconds: float | None = None  # how long the command took, where its node measured that
    peak_memory: int | None = None
    was_warm: bool = False  # it was forked from a process that had done its imports
    dumps: Sequence[Dump] = ()  # after `stop_hung`


class Remark(NamedTuple):
    """Something that the user should know. Each text is shown once in a run."""

    launch: Launch
    text: str


Report = Began | Output | Remark | Ended


class Machine(NamedTuple):
    """A node of a cluster."""

    cards: int
    jobs: float  # how many at once its processors and memory allow; each takes one over this of the node


class Executor(ABC):
    """A back end that starts jobs. To add one, subclass this and list it in `tipc.executors.registry`.

    Its constructor takes `grace`, the seconds between asking a job to end and killing it, and `options`, the values
    of `--executor-option`. It raises `TipcError` for an option that it does not know.
    """

    name: str  # Its key in the registry.
    runs_here = True  # Jobs run on this machine, so they share its programs, processors, clock and open files.
    grants_cards = False  # The back end chooses each job's cards, so tipc keeps no pool of its own.
    default_slots = 1  # How many jobs run at once without `-j`.

    def connect(self, folders: Collection[str], widest: Job | None) -> None:  # noqa: B027
        """Raise `TipcError` unless jobs can run: the nodes must see `folders`, and one must fit the `widest` job."""

    @abstractmethod
    def start(self, launch: Launch) -> None:
        """Does not block."""

    @abstractmethod
    def stop(self, launch: Launch, force: bool = False) -> None:
        """End it, queued or running, with all its descendants: politely first, unless `force`. Does not block."""

    @abstractmethod
    def stop_hung(self, launch: Launch) -> None:
        """End one that has begun, politely, after a few seconds at most for its stacks. Does not block."""

    @abstractmethod
    def pause(self, paused: bool) -> None:
        """Stop the processes of every launch, or let them go on. tipc itself stops as soon as this returns."""

    def check_cpus(self, job: Job) -> None:  # noqa: B027
        """Raise `TipcError` unless a node of a cluster has both its `cpus` and its cards. Called after `connect`."""

    def machines(self, cpus: int | None = None) -> Sequence[Machine]:
        """A cluster's nodes, in a fixed order, with their room for jobs of this size. Asked after `connect`."""
        return ()

    def has_exited(self, launch: Launch) -> bool:
        """Whether its command is known to have ended, although `Ended` has yet to come."""
        return False

    def process_ids(self, launch: Launch) -> Sequence[int]:
        """Of its command and all that this started, where it runs on this machine."""
        return ()

    @abstractmethod
    def wait(self, seconds: float) -> list[Report]:
        """What has happened since the last call, waiting at most this long for something.

        Raises `TipcError`, once, if the run cannot go on. Launches can still be stopped and waited for after that.
        """

    @abstractmethod
    def reclaim(self, tokens: Collection[str]) -> int:
        """End what is left of the launches of a run that was killed, and return how many were alive."""

    def close(self) -> None:  # noqa: B027
        """Let go of the engine. The runner has stopped every launch by now."""


def ended(launch: Launch, ending: Exit) -> Ended:
    if ending.objection:
        return Ended(launch, None, ending.objection)
    if ending.code is None:
        return not_started(launch, ending.problem, ending.folder)
    peak = ending.peak_kilobytes and ending.peak_kilobytes * 1024
    return Ended(
        launch, ending.code, seconds=ending.seconds, peak_memory=peak, dumps=[Dump(*each) for each in ending.dumps]
    )


def not_started(launch: Launch, reason: str, folder: str | None = None) -> Ended:
    """`folder` is given where the fault lies with the command's own."""
    where = f" in {os.path.relpath(folder)}" if folder else ""
    return Ended(launch, None, f"cannot start{where}: {reason}")
