"""What the allocator needs to know of the other runs on the machine."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tipc.schedule.cards import Loads
from tipc.schedule.graph import Node


class OtherRuns:
    """This one stands for a machine on which the run is alone."""

    is_waiting = False  # some job could start, but for them
    may_be_waited_for = False  # what is in its way may itself be waiting for this run's cards

    @contextmanager
    def look(self) -> Iterator[Loads]:
        """The cards that they hold, or have waited longer for. None of them takes a card until this is left."""
        yield {}

    def take(self, node: Node, load: float) -> None:
        """Tell them that the job has its cards. Called inside `look`."""

    def wait_for(self, cards: Collection[str]) -> None:
        """Keep this run's place in line for these cards, or with none, leave the line."""

    def give_back(self, node: Node) -> None:
        """The job's processes are gone."""
