"""Defines `Executor`, the interface of a back end that starts jobs, and the reports that it sends back."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tipc.model.job import Job
from tipc.processes.command import Command, Dump, Exit


@dataclass(slots=True, eq=False)
class Launch:
    """Describes one command for an executor to start: an attempt at a job, or the job's `skip_if`."""

    job: Job  # This is the job as planned, before its real cards and port are filled in.
    token: str  # These 15 hex digits are unique, and the command's environment holds them as TOKEN_VARIABLE.
    cards: int  # A cluster must grant this many cards.
    timeout: float | None  # The executor need not enforce this. tipc counts it from `Began`.
    # This builds the command from the granted cards (`None` unless `grants_cards`) and, if `wants_port`, a free port.
    command: Callable[[tuple[str, ...] | None, int | None], Command]
    log: str | None  # A node that can see this new log file really shares the run folder.
    cpus: int | None = None  # A cluster must grant this many processors, in place of the run's default.

    @property
    def wants_port(self) -> bool:
        return "job.port" in self.job.rules.late_names


class Began(NamedTuple):
    """Reports that the command has left any queue and is running."""

    launch: Launch
    node: str
    host: str  # Other jobs reach it at this address.
    cards: tuple[str, ...] | None = None  # A cluster granted these cards.


class Output(NamedTuple):
    launch: Launch
    data: bytes  # Standard output and standard error come together.


class Ended(NamedTuple):
    """Reports that the command and all its descendants are gone. Every launch ends with exactly one of these."""

    launch: Launch
    exit_code: int | None  # It is 128 + N after signal N. Where it is `None`, `problem` says why.
    problem: str = ""
    lost: bool = False  # Its node went away, so it is tried again without using up a retry.
    seconds: float | None = None  # The command took this long, if its node measured that.
    peak_memory: int | None = None
    was_warm: bool = False  # It was forked from a process that had done its imports.
    dumps: Sequence[Dump] = ()  # `stop_hung` collects these stacks.


class Remark(NamedTuple):
    """Carries a notice for the user, such as why a job is waiting. The same text is shown only once in a run."""

    launch: Launch
    text: str


Report = Began | Output | Remark | Ended


class Machine(NamedTuple):
    """Describes a node of a cluster."""

    cards: int
    jobs: float  # Its processors and memory allow this many jobs at once.


class Executor(ABC):
    """A back end that starts jobs. To add one, subclass this and list it in `tipc.executors.registry`.

    Its constructor takes `grace`, the seconds between asking a job to end and killing it, and `options`, the values
    of `--executor-option`. It raises `TipcError` for an option that it does not know.
    """

    name: str  # This is its key in the registry.
    runs_here = True  # Jobs run on this machine, so they share its programs, processors, clock and open files.
    grants_cards = False  # The back end chooses each job's cards, so tipc keeps no pool of its own.
    default_slots = 1  # This many jobs run at once without `-j`.

    def connect(self, folders: Collection[str], widest: Job | None) -> None:  # noqa: B027
        """Connects to the cluster, and raises `TipcError` if it cannot run the jobs.

        Every node must be able to see `folders`. `widest` is the job that needs the most cards, and it must fit on some
        node.
        """

    @abstractmethod
    def start(self, launch: Launch) -> None:
        """Starts or queues the launch, without blocking. `wait` reports what becomes of it."""

    @abstractmethod
    def stop(self, launch: Launch, force: bool = False) -> None:
        """Ends a queued or running launch and its descendants, without blocking. `force` kills them at once."""

    @abstractmethod
    def stop_hung(self, launch: Launch) -> None:
        """Ends a launch that has timed out, after collecting its Python stacks for a few seconds. Does not block."""

    @abstractmethod
    def pause(self, paused: bool) -> None:
        """Suspends all jobs on Ctrl-Z, or resumes them.

        The jobs must be suspended by the time this returns, because tipc then suspends itself.
        """

    def check_cpus(self, job: Job) -> None:  # noqa: B027
        """Raises `TipcError` if no node has enough processors and cards for the job. Call it after `connect`."""

    def machines(self, cpus: int | None = None) -> Sequence[Machine]:
        """Lists the cluster's nodes, with how many cards each has and how many jobs it can run at once.

        `cpus` is the number of processors that each job needs. The nodes' order is fixed. Call this after `connect`.
        """
        return ()

    def has_exited(self, launch: Launch) -> bool:
        """Says whether the launch's command is known to have exited, even if `Ended` has not been reported yet."""
        return False

    def process_ids(self, launch: Launch) -> Sequence[int]:
        """Returns the ids of the launch's process and its descendants, if they run on this machine."""
        return ()

    @abstractmethod
    def wait(self, seconds: float) -> list[Report]:
        """Returns the reports since the last call. If there are none, it waits up to `seconds` for one.

        If the run cannot go on, it raises `TipcError` once. Later calls must still work, since tipc needs them to stop
        the remaining jobs.
        """

    @abstractmethod
    def reclaim(self, tokens: Collection[str]) -> int:
        """Ends the jobs that a killed run left behind, and returns how many were found.

        `tokens` identifies those jobs: it holds the `token` of each one's `Launch`.
        """

    def close(self) -> None:  # noqa: B027
        """Frees the back end's resources. Every launch has been stopped before this is called."""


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
    """Reports a launch that could not start. Pass `folder` if the command's working folder is at fault."""
    where = f" in {os.path.relpath(folder)}" if folder else ""
    return Ended(launch, None, f"cannot start{where}: {reason}")
