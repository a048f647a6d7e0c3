"""Defines how the allocator shares cards with the other runs on the machine."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tipc.schedule.cards import Loads
from tipc.schedule.graph import Node


class OtherRuns:
    """Shares cards with other tipc runs on the machine. This base class acts as if there were none."""

    is_waiting = False  # Some job is blocked only by other runs.
    may_be_waited_for = False  # A run that blocks this one may itself be waiting for this run's cards.

    @contextmanager
    def look(self) -> Iterator[Loads]:
        """Yields how much of each card's memory other runs have claimed. They cannot claim more until the `with` ends.

        If another run is ahead of this one in the queue for a card, that card is reported as full.
        """
        yield {}

    def take(self, node: Node, load: float) -> None:
        """Tells other runs that the job has taken its cards. Call it inside a `with look()` block."""

    def wait_for(self, cards: Collection[str]) -> None:
        """Tells other runs that this run is waiting for these cards. An empty collection ends the wait."""

    def give_back(self, node: Node) -> None:
        """Tells other runs that the job's cards are free again."""
