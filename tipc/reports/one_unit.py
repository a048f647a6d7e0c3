"""Brings the values that a metric had in several runs into one unit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tipc.model.past import PastResult
from tipc.model.results import JobResult, finite
from tipc.model.units import convert


class Aligned(NamedTuple):
    values: list[float]  # oldest first; empty where they cannot be converted
    doubt: str = ""  # why a move among them cannot be judged


def aligned(results: Sequence[JobResult | PastResult], name: str) -> Aligned:
    """In the unit of the first, from the results that have a value.

    Earlier releases kept no units. Such a value is taken as it stands, and can show only that nothing has moved.
    """
    found = [(value, each.units.get(name, "")) for each in results if (value := each.metrics.get(name)) is not None]
    bare = next((place for place, (_, unit) in enumerate(found) if unit), 0)
    wanted = found[bare][1]
    values = [value for value, _ in found[:bare]]
    for value, unit in found[bare:]:
        if (converted := convert(value, unit, wanted)) is None or math.isinf(converted):
            return Aligned([], f"{value:g} {unit or 'without a unit'} cannot be converted to {wanted}")
        values.append(converted)
    return Aligned(values, f"it is now in {wanted}, and had no unit before" if bare else "")


def in_latest_units(results: Sequence[PastResult]) -> list[PastResult]:
    """For showing a course. A value that cannot be converted leaves a gap."""
    latest = {name: unit for each in results for name, unit in each.units.items()}
    return [_in_units(each, latest) if each.units else each for each in results]


def _in_units(result: PastResult, units: dict[str, str]) -> PastResult:
    metrics = dict(result.metrics)
    for name, unit in result.units.items():
        if (value := metrics.get(name)) is not None:
            metrics[name] = finite(convert(value, unit, units[name]))
    return result._replace(metrics=metrics, units={name: units[name] for name in result.units})
