"""Builds the HTML report's data on *moves*: changes in a job's metric since earlier runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tipc.analysis.verdicts.changes import Change, figure, span
from tipc.analysis.verdicts.regressions import metric_changes
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.model.results import JobResult, Results
from tipc.reports.comparison_report import describe
from tipc.text import one_line

_FAULTS = {"lost": "vanished or is no longer a number", "incomparable": "has units that cannot be compared"}


def marked(text: str) -> str:
    """Marks a name or value in a sentence, so that the page shows it as code.

    The marks are a line break on each side. The sentence is later split at them.
    """
    return f"\n{one_line(text)}\n"


def shown_resolution(value: float | None, printed: float) -> float:
    """Returns the precision at which to show a value, such as 0.01 for two decimals.

    `printed` is the precision in the job's own output, or 0 if that is unknown. A known precision is always kept.
    """
    if printed or not value or float(f"{value:.8g}") == value:
        return printed
    # The precision is unknown and the value is long, like 0.333333333, so show five significant digits.
    return min(10.0 ** (math.floor(math.log10(abs(value))) - 4), 1)


class PageMoves:
    def __init__(self, results: Results, places: Mapping[str, int]) -> None:
        self._jobs, self._places = results.jobs, places
        self._found = metric_changes(results, Tolerances())
        self._changes = sorted(map(self._without_tail, self._found.changes), key=_relative_size, reverse=True)
        self._by_metric = {(each.id, each.metric): each for each in self._changes}

    def moves(self) -> Iterator[dict[str, object]]:
        """Yields an entry for each metric of a job that changed since earlier runs, the largest change first."""
        for each in self._changes:
            yield {
                "job": self._places[each.id],
                "name": one_line(each.metric or ""),
                "kind": "worse" if each.kind in _FAULTS else each.kind,
                "text": describe(each, one_line),
                "before": figure(each.base, each.resolution),
                "now": figure(each.new, each.resolution),
                "percent": each.percent,
            }

    def slowdowns(self) -> Iterator[dict[str, object]]:
        """Yields the data for each box at the top of the page, such as "ips -30% in infer".

        A box announces that a metric got worse, vanished, or changed to a unit that cannot be compared.
        """
        # A box's `moves` are indexes into what `moves()` yields.
        worse = {(each.id, each.metric): rank for rank, each in enumerate(self._changes) if each.kind == "worse"}
        for group in self._found.groups_of("worse"):
            where = group.where(marked) if group.conditions is not None else marked(group.jobs[0].id)
            ranks = sorted(worse[each.id, each.metric] for each in group.changes)
            yield _card(group.metric, group.size, where, span(group.last_good, group.first_bad), ranks)
        faults: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
        for rank, each in enumerate(self._changes):
            if each.kind in _FAULTS:
                faults[each.metric or "", each.kind, self._jobs[self._places[each.id]].step].append(rank)
        for (metric, kind, step), ranks in faults.items():
            yield _card(metric, _FAULTS[kind], marked(step), "", ranks)

    def resolution(self, job: JobResult, name: str) -> float:
        """Returns the precision at which to show the job's metric, such as 0.01 for two decimals."""
        # The page may also show this value in a change, such as "0.91 -> 0.88". Both places get the same digits.
        move = self._by_metric.get((job.id, name))
        if move and move.resolution and move.new == job.metrics.get(name):
            return move.resolution
        return shown_resolution(job.metrics.get(name), job.resolutions.get(name, 0))

    def _without_tail(self, change: Change) -> Change:
        if not isinstance(change.new, float) or self._jobs[self._places[change.id]].resolutions.get(
            change.metric or ""
        ):
            return change
        return change._replace(resolution=shown_resolution(change.new, 0) or change.resolution)


def _card(metric: str, size: str, where: str, since: str, ranks: list[int]) -> dict[str, object]:
    name, parts = one_line(metric), where.split("\n")
    key = f"{name} in {''.join(parts)}" if since else f"{name} {size} in {''.join(parts)}"
    return {"key": key, "name": name, "size": size, "where": parts, "since": since, "moves": ranks}


def _relative_size(change: Change) -> float:
    return math.inf if change.relative is None else abs(change.relative)
