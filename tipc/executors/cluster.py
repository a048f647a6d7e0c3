"""Holds what the Slurm and Ray executors share.

Both start a job in two stages. First the cluster starts a small tipc program on a node, and the program tells tipc
which node and cards it got. Then tipc sends it the job's command. This way, a queued job never runs after tipc has
cancelled it or has been killed.
"""

import math
import selectors
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Generic, NamedTuple, TypeVar

from tipc.errors import RunError, TipcError, count
from tipc.execute.debug import masked_logger
from tipc.execute.executor import Began, Ended, Executor, Launch, Remark, Report
from tipc.model.job import Job
from tipc.processes.command import Command

if TYPE_CHECKING:
    from socket import socket

log = masked_logger("tipc.cluster")

ANSWER_SECONDS = 30  # A node that was told to end a job gets this long beyond the grace.
_PAUSE_SECONDS = 5  # The nodes get this long to confirm that their jobs are paused.
# Lightning and many training scripts take these to mean that Slurm has started their workers, and then start none.
SLURM_TASK_VARIABLES = (
    "SLURM_NTASKS",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NPROCS",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_GTIDS",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_STEP_TASKS_PER_NODE",
)


def needs_text(cards: int, cpus: int | None) -> str:
    if not cpus:
        return count(cards, "card")
    return count(cpus, "processor") + f" and {count(cards, 'card')}" * bool(cards)


class Offer(NamedTuple):
    """Tells tipc which node, cards and ports the cluster has found for a job. tipc replies with the command."""

    node: str
    host: str  # This is the node's address.
    cards: Sequence[str]  # The job must use these names, which count from 0 if it can see no other cards.
    node_cards: Sequence[str]  # The journal gets the node's own numbers for the same cards.
    is_amd: bool
    ports: Sequence[int]  # These ports are free now.
    missing_paths: Sequence[str]  # The node should see these paths, but cannot.


@dataclass(eq=False)
class Submission:
    """Tracks one command that tipc has asked the cluster to run."""

    launch: Launch
    node: str | None = None  # It is set once the launch has begun.
    port: int | None = None
    is_stopped: bool = False  # tipc has asked the node to end it.
    is_paused: bool = False  # Its node has confirmed the pause.
    has_exited: bool = False  # Its command ended by itself, before any order to stop reached the node.
    give_up_at: float = math.inf


SubmissionT = TypeVar("SubmissionT", bound=Submission)


class ClusterExecutor(Executor, Generic[SubmissionT]):
    runs_here = False
    grants_cards = True
    default_slots = 32  # This fills four machines of eight cards, and is modest in a shared queue.

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._submissions: dict[str, SubmissionT] = {}  # The keys are the launches' tokens.
        self._reports: list[Report] = []
        self._selector = selectors.DefaultSelector()
        self._folders: list[str] = []
        self._fault: TipcError | None = None
        self._halted = self._any_began = False
        self._paused_at: float | None = None
        self._paused_seconds = 0.0
        self._postponed: list[tuple[SubmissionT, Offer]] = []  # These offers came during a pause.

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        # Each launch checks the folders on its own node. A trial job could queue for hours, and see only one node.
        self._folders = list(dict.fromkeys(folders))

    def wait(self, seconds: float) -> list[Report]:
        if self._fault:  # It is raised one call late, so that the results which came with it are recorded.
            fault, self._fault = self._fault, None
            raise fault
        self._poll(0 if self._reports else seconds)
        reports, self._reports = self._reports, []
        return reports

    def has_exited(self, launch: Launch) -> bool:
        submission = self._submissions.get(launch.token)
        return submission is None or submission.has_exited

    def stop_hung(self, launch: Launch) -> None:
        if submission := self._submissions.get(launch.token):
            self._ask_for_stacks(submission)
        self.stop(launch)

    def pause(self, paused: bool) -> None:
        for submission in self._running():
            submission.is_paused = False
            self._send_pause(submission, paused)
        if paused:
            # Reading goes on meanwhile, since a node that cannot get rid of its output reads no orders.
            self._paused_at = time.monotonic()
            deadline = self._paused_at + _PAUSE_SECONDS
            while not all(submission.is_paused for submission in self._running()) and time.monotonic() < deadline:
                self._poll(0.05)
        elif self._paused_at is not None:
            self._paused_seconds += time.monotonic() - self._paused_at
            self._paused_at, offers, self._postponed = None, self._postponed, []
            for submission, offer in offers:
                self._consider(submission, offer)

    def close(self) -> None:
        self._selector.close()

    @abstractmethod
    def _answer_offer(self, submission: SubmissionT, command: Command | None) -> None:
        """Sends the command to the node that is waiting for it. `None` tells the node to run nothing."""

    @abstractmethod
    def _ask_for_stacks(self, submission: SubmissionT) -> None:
        """Tells the node to collect a hung job's Python stacks. The order to stop the job follows."""

    @abstractmethod
    def _send_pause(self, submission: SubmissionT, paused: bool) -> None: ...

    @abstractmethod
    def _supervise(self, now: float) -> None:
        """Does the executor's periodic work, such as giving up on a node that no longer answers."""

    def _now(self) -> float:
        """Returns the time in seconds, by a clock that stands still while Ctrl-Z has paused the run."""
        return time.monotonic() - self._paused_seconds

    def _running(self) -> list[SubmissionT]:
        return [submission for submission in self._submissions.values() if submission.node is not None]

    def _poll(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            key.data()
        self._supervise(self._now())

    def _listen(self, source: "IO[bytes] | socket", on_readable: Callable[[], None]) -> None:
        self._selector.register(source, selectors.EVENT_READ, on_readable)

    def _drop(self, source: "IO[bytes] | socket") -> None:
        self._selector.unregister(source)
        source.close()

    def _paths(self, launch: Launch) -> list[str]:
        """Returns the paths that a node must be able to see, as proof that it shares tipc's disk.

        They include the job's new log file, since a node might have folders of the same names on a disk of its own.
        """
        return [*self._folders, launch.log] if launch.log else self._folders

    def _consider(self, submission: SubmissionT, offer: Offer) -> None:
        launch = submission.launch
        log.debug("%s got %s", launch.token, offer)
        if self._paused_at is not None:
            self._postponed.append((submission, offer))
            return
        if offer.missing_paths:
            self._halt(
                f"node {offer.node} does not see {offer.missing_paths[0]}; work in a folder that all nodes share"
            )
        elif len(offer.cards) < launch.cards:
            self._halt(f"node {offer.node} named {count(len(offer.cards), 'card')}, not the {launch.cards} asked for")
        is_wanted = self._submissions.get(launch.token) is submission and not (submission.is_stopped or self._halted)
        self._answer_offer(submission, self._begin(submission, offer) if is_wanted else None)

    def _begin(self, submission: SubmissionT, offer: Offer) -> Command:
        launch = submission.launch
        if launch.wants_port:
            promised = {other.port for other in self._submissions.values() if other.node == offer.node}
            submission.port = min(offer.ports, key=promised.__contains__)
        cards = tuple(offer.cards[: launch.cards])
        command = launch.command(cards, submission.port)
        if offer.is_amd:  # AMD's runtime obeys this variable before CUDA's.
            command = command._replace(env={**command.env, "HIP_VISIBLE_DEVICES": ",".join(cards)})
        if command.preload:
            self._reports.append(Remark(launch, "`preload` has no effect on a cluster: jobs start cold there"))
            command = command._replace(preload=())
        submission.node, self._any_began = offer.node, True
        self._reports.append(Began(launch, offer.node, offer.host, tuple(offer.node_cards[: launch.cards])))
        return command

    def _expect_end(self, submission: SubmissionT, seconds: float) -> None:
        submission.give_up_at = min(submission.give_up_at, self._now() + seconds)

    def _end(self, report: Ended) -> None:
        submission = self._submissions.pop(report.launch.token)
        if submission.is_stopped and submission.has_exited and report.launch.job.is_service and not report.problem:
            # It exited by itself before the stop order arrived. The runner would otherwise count that as a clean stop.
            report = report._replace(problem=f"exit status {report.exit_code}, before its clients had ended")
        self._reports.append(report)

    def _halt(self, message: str) -> None:
        """Stops the run: no more jobs begin, and the next `wait` raises an error with this message."""
        if not self._halted:
            log.debug("stopping the run: %s", message)
            self._halted, self._fault = True, (RunError if self._any_began else TipcError)(message)
