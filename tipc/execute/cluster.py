"""What the Slurm and Ray executors share.

The engine starts a small program of tipc's on a node, which makes an `Offer`. It runs nothing until tipc answers with
the command, so a launch that was stopped in the queue, or whose tipc was killed, can never begin.
"""

import math
import selectors
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Generic, NamedTuple, TypeVar

from tipc.errors import RunError, TipcError, count
from tipc.execute.executor import Began, Ended, Executor, Launch, Report
from tipc.execute.processes.command import Command
from tipc.model.job import Job

if TYPE_CHECKING:
    from socket import socket

ANSWER_SECONDS = 30  # beyond the grace, for a node that was told to end a job


class Offer(NamedTuple):
    node: str
    host: str  # its address
    cards: Sequence[str]
    ports: Sequence[int]  # free now
    unseen: Sequence[str]  # of the paths that it was asked about


@dataclass(eq=False)
class Submission:
    """A launch that the engine has."""

    launch: Launch
    node: str | None = None  # once it has begun
    port: int | None = None
    stopped: bool = False
    give_up_at: float = math.inf


SubmissionT = TypeVar("SubmissionT", bound=Submission)


class ClusterExecutor(Executor, Generic[SubmissionT]):
    is_cluster = True
    default_slots = 32  # fills four machines of eight cards, and is modest in a queue that others share

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._submissions: dict[str, SubmissionT] = {}  # by token
        self._reports: list[Report] = []
        self._selector = selectors.DefaultSelector()
        self._folders: list[str] = []
        self._fault: TipcError | None = None
        self._halted = self._any_began = False

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        # Each launch checks these itself: a probe could wait in the queue for hours, and would see only one node.
        self._folders = list(dict.fromkeys(folders))

    def wait(self, seconds: float) -> list[Report]:
        if self._fault:  # a call after the one that found it, so that the results which came with it are recorded
            fault, self._fault = self._fault, None
            raise fault
        for key, _ in self._selector.select(0 if self._reports else seconds):
            key.data()
        self._supervise(time.monotonic())
        reports, self._reports = self._reports, []
        return reports

    def close(self) -> None:
        self._selector.close()

    @abstractmethod
    def _supervise(self, now: float) -> None:
        """Act on what is due."""

    def _listen(self, source: "IO[bytes] | socket", on_readable: Callable[[], None]) -> None:
        self._selector.register(source, selectors.EVENT_READ, on_readable)

    def _drop(self, source: "IO[bytes] | socket") -> None:
        self._selector.unregister(source)
        source.close()

    def _paths(self, launch: Launch) -> list[str]:
        """Those that its node must see. A folder alone could be the node's own, under the same name."""
        return [*self._folders, launch.log] if launch.log else self._folders

    def _accept(self, submission: SubmissionT, offer: Offer) -> Command | None:
        """The command for that node, unless it is to run nothing."""
        launch = submission.launch
        if offer.unseen:
            self._halt(f"node {offer.node} does not see {offer.unseen[0]}; work in a folder that all nodes share")
        elif len(offer.cards) < launch.cards:
            self._halt(f"node {offer.node} named {count(len(offer.cards), 'card')}, not the {launch.cards} asked for")
        if submission.stopped or self._halted:
            return None
        if launch.wants_port:
            promised = {other.port for other in self._submissions.values() if other.node == offer.node}
            submission.port = min(offer.ports, key=promised.__contains__)
        cards = tuple(offer.cards[: launch.cards])
        command = launch.command(cards, submission.port)
        submission.node, self._any_began = offer.node, True
        self._reports.append(Began(launch, offer.node, offer.host, cards))
        return command

    def _end(self, report: Ended) -> None:
        del self._submissions[report.launch.token]
        self._reports.append(report)

    def _halt(self, message: str) -> None:
        """Stop the run. No launch begins after this, and none ends for this reason until the runner stops it."""
        if not self._halted:
            self._halted, self._fault = True, (RunError if self._any_began else TipcError)(message)
