"""Defines a job and its dependencies on other jobs, which are called edges."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from tipc.model.rules import Rules
from tipc.model.values import Scalar

CARDS_VARIABLE = "CUDA_VISIBLE_DEVICES"


class Group(NamedTuple):
    """Stands for all the jobs of one step, or of a whole matrix if `step` is `None`. A job can depend on a group."""

    file: str
    step: str | None = None


Target = str | Group  # A string is a job's id.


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
        """Lists the names under which other jobs can depend on this one: its id, its step and its matrix."""
        return self.id, *self.groups


class EdgeKind(Enum):
    """Lists the ways in which one job can wait for another, such as until it has passed or until it has ended."""

    PASSED = "passed"  # `needs` makes this edge.
    READY = "ready"  # `needs` makes this edge if the other job is a service.
    ENDED = "ended"  # `after`, `after_matching`, `serial` and a matrix's `lock` make this edge.
    REFERENCE = "reference"  # `against` makes this edge. It delays only the job's verdict, not its start.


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
    """Holds the cards, folder and port that a job gets when it starts. A field that is `None` is not known yet."""

    cards: tuple[str, ...] | None = None
    folder: str | None = None
    port: int | None = None
    needs: Mapping[str, NeededJob] | None = None  # The keys are step names.


@dataclass(slots=True, kw_only=True)
class Job:
    """A job is one command to run: a step with one value for each of its axes.

    The fields from `id` to `needs` are public, and the rest are internal to tipc.
    """

    id: str
    source: str
    step: str
    params: Mapping[str, Scalar]
    command: str
    cwd: str
    env: Mapping[str, str]
    needs: tuple[str, ...]
    edges: tuple[Edge, ...] = field(repr=False)
    named_needs: Mapping[str, str] = field(repr=False)  # It maps each `needs.STEP` in the job's templates to a job id.
    gpus: GpuRequest | None = field(repr=False)  # It is `None` if the step says nothing about cards.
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
        """Lists the dependencies that this job's result rests on. If one of them runs again, this job must too."""
        return tuple([edge.target for edge in self.edges if not edge.order_only]) if self.edges else ()

    @property
    def texts(self) -> list[str]:
        """Lists the job's commands and the values of its variables, any of which may hold a secret."""
        return [self.command, self.rules.ready or "", self.rules.skip_if or "", *self.env.values()]

    def targets(self, *kinds: EdgeKind) -> list[str]:
        """Returns the ids of the jobs that this job depends on through edges of these kinds.

        Dependencies on a whole step or matrix are left out.
        """
        return [edge.target for edge in self.edges if edge.kind in kinds and isinstance(edge.target, str)]

    def allocated(self, allocation: Allocation) -> "Job":
        """Returns this job with its real cards, folder and port."""
        return self.render(self, allocation)
