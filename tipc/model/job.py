"""Defines a job, and the edges that join it to other jobs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from tipc.model.rules import Rules
from tipc.model.values import Scalar

CARDS_VARIABLE = "CUDA_VISIBLE_DEVICES"


class Group(NamedTuple):
    """Stands for all the jobs of one step or, without `step`, of one matrix, so that one edge can reach them all."""

    file: str
    step: str | None = None


Target = str | Group  # a job's id, or a group


@lru_cache(4096)
def step_groups(file: str, step: str) -> tuple[Group, Group]:
    return Group(file, step), Group(file)


class JobKey(NamedTuple):
    id: str
    file: str
    step: str

    @property
    def groups(self) -> tuple[Group, Group]:
        return step_groups(self.file, self.step)

    @property
    def targets(self) -> tuple[Target, ...]:
        """Lists the edge targets that include this job: its id, its step's group and its matrix's group."""
        return self.id, *self.groups


class EdgeKind(Enum):
    """Says what must be true of the job that an edge points to."""

    PASSED = "passed"  # from `needs`
    READY = "ready"  # from `needs`, where the other job is a service
    ENDED = "ended"  # from `after`, `serial` and a file's `lock`
    REFERENCE = "reference"  # from `against`: only this job's verdict waits for it


class Edge(NamedTuple):
    kind: EdgeKind
    target: Target
    # As in make, such an edge only sets an order, so running the other job again does not outdate this one's result.
    order_only: bool = False


class GpuRequest(NamedTuple):
    cards: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()


class NeededJob(NamedTuple):
    """Holds what a template sees as `needs.STEP`."""

    dir: str
    host: str
    port: int


class Allocation(NamedTuple):
    """Holds what a job is given when it starts. `None` leaves a value as it stands in the plan."""

    cards: tuple[str, ...] | None = None
    folder: str | None = None
    port: int | None = None
    needs: Mapping[str, NeededJob] | None = None  # by step


@dataclass(slots=True, kw_only=True)
class Job:
    """A job is one command to run. The fields from `edges` on serve the runner, and are not public API."""

    id: str
    source: str
    step: str
    params: Mapping[str, Scalar]
    command: str
    cwd: str
    env: Mapping[str, str]
    needs: tuple[str, ...]
    edges: tuple[Edge, ...] = field(repr=False)
    named_needs: Mapping[str, str] = field(repr=False)  # for each `needs.STEP` that it uses, that job's id
    gpus: GpuRequest | None = field(repr=False)  # None where the step does not say
    rules: Rules = field(repr=False)
    render: Callable[["Job", Allocation], "Job"] = field(repr=False, compare=False)

    @property
    def key(self) -> JobKey:
        return JobKey(self.id, self.rules.file.key, self.step)

    @property
    def width(self) -> int:
        """Counts the cards that the job asks for."""
        return len(self.gpus.cards) if self.gpus else 0

    @property
    def is_service(self) -> bool:
        return self.rules.ready is not None

    @property
    def follows(self) -> tuple[Target, ...]:
        """Lists the targets of the job's edges, except for edges that only set an order."""
        return tuple([edge.target for edge in self.edges if not edge.order_only]) if self.edges else ()

    @property
    def texts(self) -> list[str]:
        """Lists the job's commands and the values of its variables, any of which may hold a secret."""
        return [self.command, self.rules.ready or "", self.rules.skip_if or "", *self.env.values()]

    def targets(self, *kinds: EdgeKind) -> list[str]:
        """Returns the ids of the jobs to which this one has an edge of these kinds. Edges to groups are skipped."""
        return [edge.target for edge in self.edges if edge.kind in kinds and isinstance(edge.target, str)]

    def allocated(self, allocation: Allocation) -> "Job":
        """Returns this job with its real cards, folder and port."""
        return self.render(self, allocation)
