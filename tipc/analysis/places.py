"""Searches for a card or a node on which more jobs failed than chance would explain."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import exp, lgamma

from tipc.analysis.findings import Clause, Finding, Where
from tipc.model.results import JobResult

_CHANCE = 0.02  # This is the accepted chance of blaming a healthy card or node.
_MOST_PLACES = 4
_Place = tuple[str, str | None]  # A place is a node and one of its cards, or `None` for the whole node.


class Places:
    """Counts the jobs that ran on each node and each card."""

    def __init__(self, jobs: Sequence[JobResult]) -> None:
        self.size = len(jobs)
        self.counts = Counter(place for job in jobs for place in _places_of(job))
        self._with_cards = sum(bool(job.gpus) for job in jobs)

    def peers(self, place: _Place) -> int:
        """Returns the total number of jobs if `place` is a node, or the number of GPU jobs if it is a card."""
        # A card's failure rate is compared only with that of jobs that used some card.
        return self.size if place[1] is None else self._with_cards


def blame(
    blank: Finding, failures: Sequence[JobResult], passes: Places, explained: set[str]
) -> Iterator[tuple[Finding, set[str]]]:
    """Finds each card or node that has suspiciously many failures, worst first.

    For each, it yields a finding and the ids of the jobs that failed there.
    """
    everywhere = Places(failures).counts + passes.counts
    has_nodes = len({node for node, _ in everywhere}) > 1
    suspects = [place for place in everywhere if has_nodes or place[1] is not None]
    left = failures
    for _ in range(_MOST_PLACES):
        # `explained` has the ids of the failures that an axis value, such as `amp=True`, already explains.
        failed, unexplained = Places(left), Places([job for job in left if job.id not in explained])
        # Jobs with a bad axis value may fail instantly, which frees their card for the next one. They pile up on a
        # healthy card in that way, so they count only against a place where nothing passed.
        chances = {place: _chance(place, unexplained if passes.counts[place] else failed, passes) for place in suspects}
        least = min(chances.values(), default=1)
        if not suspects or least * len(suspects) > _CHANCE:
            return
        worst, *ties = (place for place in suspects if chances[place] == least)
        ids = _ids_on(worst, failures)
        finding = replace(
            blank,
            conditions=_clause(worst, has_nodes),
            matching_failures=len(ids),
            matching_passes=passes.counts[worst],
            alternatives=tuple(_clause(place, has_nodes) for place in ties if _ids_on(place, failures) == ids),
        )
        yield finding, ids
        left = [job for job in left if job.id not in ids]


def _places_of(job: JobResult) -> list[_Place]:
    return [(job.node or "", card) for card in (*([None] if job.node else []), *job.gpus)]


def _ids_on(place: _Place, jobs: Iterable[JobResult]) -> set[str]:
    return {job.id for job in jobs if place in _places_of(job)}


def _clause(place: _Place, has_nodes: bool) -> Clause:
    node, card = place
    return tuple(Where(kind, (name,)) for kind, name in (("card", card), ("node", has_nodes and node)) if name)


def _chance(place: _Place, failed: Places, passes: Places) -> float:
    """Returns the probability that a card or node gets this many failures or more by luck (Fisher's exact test)."""
    if not (hits := failed.counts[place]):
        return 1
    failures, others, here = failed.peers(place), passes.peers(place), hits + passes.counts[place]
    ways = _log_comb(failures + others, here)
    return sum(
        exp(_log_comb(failures, number) + _log_comb(others, here - number) - ways)
        for number in range(hits, min(failures, here) + 1)
    )


def _log_comb(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)
