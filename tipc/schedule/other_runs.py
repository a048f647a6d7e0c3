"""Defines how the allocator shares cards with the other runs on the machine."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tipc.schedule.cards import Loads
from tipc.schedule.graph import Node


class OtherRuns:
    """Stands for a machine with no other runs. A subclass does the real sharing."""

    is_waiting = False  # only other runs keep some job from starting
    may_be_waited_for = False  # a run that blocks this one may itself be waiting for this run's cards

    @contextmanager
    def look(self) -> Iterator[Loads]:
        """Yields how full other runs make each card. A card also counts if a run ahead in the queue is waiting for it.

        Other runs cannot take a card until the `with` block ends.
        """
        yield {}

    def take(self, node: Node, load: float) -> None:
        """Tells other runs that the job has taken its cards. Call it inside `look`."""

    def wait_for(self, cards: Collection[str]) -> None:
        """Keeps this run's place in line for these cards, or leaves the line if there are none."""

    def give_back(self, node: Node) -> None:
        """Tells other runs that the job's cards are free again."""
