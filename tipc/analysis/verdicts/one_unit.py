"""Brings the values that a metric had in several runs into one unit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tipc.model.past import PastResult
from tipc.model.results import JobResult, finite
from tipc.model.units import convert

_RECENT = 12  # The precision comes from this many values, since a job may have printed more digits long ago.


class Aligned(NamedTuple):
    values: list[float]  # The oldest is first. The list is empty if the values cannot be converted.
    unit_problem: str = ""  # It says why the latest value may be in another unit than the one before.
    unit: str = ""
    resolution: float = 0  # It is 0.01 for a value printed as `1.25`.

    def is_one_digit(self, before: float, after: float) -> bool:
        return abs(after - before) <= self.resolution * 1.001 or math.isclose(before, after, rel_tol=1e-12)

    def unless_incomparable(self, kind: str) -> str:
        """Keeps a change from counting as a gain when the metric's unit is uncertain, by calling it "incomparable".

        For example, a move from a bare `950` to `2.4 s` looks like a gain, but is a loss if 950 meant milliseconds.
        """
        return "incomparable" if self.unit_problem and kind != "worse" else kind


def aligned(results: Sequence[JobResult | PastResult], name: str) -> Aligned:
    """Converts a metric's values in several results to one unit, which is the first unit that appears.

    Older values that have no unit are used as they are. Results without the metric are skipped.
    """
    found = [(value, each) for each in results if (value := each.metrics.get(name)) is not None]
    bare = next((place for place, (_, each) in enumerate(found) if name in each.units), 0)
    wanted = found[bare][1].units.get(name, "")
    values = [value for value, _ in found[:bare]]
    for value, each in found[bare:]:
        unit = each.units.get(name, "")
        if (converted := convert(value, unit, wanted)) is None or math.isinf(converted):
            return Aligned([], f"{value:g} {unit or 'without a unit'} cannot be converted to {wanted}")
        values.append(converted)
    recent = list(zip(values[-_RECENT:], found[-_RECENT:], strict=True))
    printed = [
        abs(new / old) * each.resolutions[name] for new, (old, each) in recent if old and name in each.resolutions
    ]
    # The finest precision counts, since many programs leave out the zeros at the end.
    resolution = min(printed or [abs(new / old if old else 1) * _own_resolution(old) for new, (old, _) in recent])
    unit_problem = f"it is now in {wanted}, and had no unit before" if bare and bare == len(found) - 1 else ""
    return Aligned(values, unit_problem, wanted, resolution)


def _own_resolution(value: float) -> float:
    """Guesses from a number's digits how precisely it was printed: to 0.01 for 0.25, and to 1 for 120."""
    # A whole number below 10 gets 0.1, since a value such as 1.0 may be a ratio.
    digits, _, exponent = repr(float(value)).removesuffix(".0" if abs(value) >= 10 else "").partition("e")
    return float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")


def in_latest_units(results: Sequence[PastResult]) -> list[PastResult]:
    """Converts each metric to its latest unit, for display. A value that cannot be converted becomes `None`."""
    latest = {name: unit for each in results for name, unit in each.units.items()}
    return [_in_units(each, latest) if each.units else each for each in results]


def _in_units(result: PastResult, units: dict[str, str]) -> PastResult:
    metrics = dict(result.metrics)
    for name, unit in result.units.items():
        if (value := metrics.get(name)) is not None:
            metrics[name] = finite(convert(value, unit, units[name]))
    resolutions = {
        name: size * abs(new / old) if (new := metrics.get(name)) and (old := result.metrics[name]) else size
        for name, size in result.resolutions.items()
    }
    return result._replace(metrics=metrics, units={name: units[name] for name in result.units}, resolutions=resolutions)
