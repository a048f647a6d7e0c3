"""Chooses the cards for a job, by how much memory other jobs have claimed on each."""

import math
from collections.abc import Iterable, Mapping, Sequence

from tipc.schedule.demand import Demand

Loads = Mapping[str, float]  # This gives the bytes that jobs have claimed on each card in use.
WHOLE = math.inf  # This is the load of a job that has its card to itself.
Placement = list[tuple[str, ...]]


def add_loads(loads: Loads, more: Iterable[tuple[str, float]]) -> dict[str, float]:
    total = dict(loads)
    for card, load in more:
        total[card] = total.get(card, 0) + load
    return total


def load_of(demand: Demand, card: str, sizes: Mapping[str, int]) -> float:
    return demand.memory if demand.memory and card in sizes else WHOLE


def place(
    demands: Sequence[Demand], preferred: Sequence[Sequence[str]], loads: Loads, sizes: Mapping[str, int]
) -> Placement | None:
    """Picks cards for jobs that must run at the same time. Returns `None` unless they all fit now.

    A job gets its `preferred` cards if nobody is using them. Otherwise it gets the cards with the least load.
    """
    placement: Placement = [()] * len(demands)
    # Jobs that need whole cards are placed first, and those that can share a card last.
    for index in sorted(range(len(demands)), key=lambda index: -(demands[index].memory or WHOLE)):
        demand = demands[index]
        fitting = [card for card in demand.choices if _fits(demand, card, loads, sizes)]
        if len(fitting) < demand.width:
            return None
        is_free = len(preferred[index]) == demand.width and all(
            c in fitting and c not in loads for c in preferred[index]
        )
        cards = placement[index] = tuple(preferred[index]) if is_free else emptiest(fitting, demand.width, loads)
        loads = add_loads(loads, ((card, load_of(demand, card, sizes)) for card in cards))
    return placement


def emptiest(cards: Iterable[str], count: int, loads: Loads) -> tuple[str, ...]:
    return tuple(sorted(cards, key=lambda card: loads.get(card, 0))[:count])


def _fits(demand: Demand, card: str, loads: Loads, sizes: Mapping[str, int]) -> bool:
    if demand.memory and card in sizes:
        return loads.get(card, 0) + demand.memory <= sizes[card]
    return card not in loads
