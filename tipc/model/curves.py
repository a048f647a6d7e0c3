"""Stores the values of metrics with `take = "curve"` in a file beside the job's log."""

import json
from dataclasses import dataclass, replace
from typing import Any

from tipc.model.units import convert


@dataclass(slots=True)
class Curve:
    unit: str
    repeats: list[list[float]]  # Each repeat has a list of points. An unreadable point is NaN.
    first_bad: int = 0  # This is the first point that failed a check, counting from 1.
    golden: "Curve | None" = None  # A copy is kept, since the golden file may change later.

    def in_unit(self, unit: str) -> "Curve | None":
        """Returns the curve in another unit, or `None` if it cannot be converted."""
        if unit == self.unit:
            return self
        if convert(1, self.unit, unit) is None:
            return None
        repeats = [[convert(value, self.unit, unit) or 0.0 for value in points] for points in self.repeats]
        return replace(self, unit=unit, repeats=repeats)

    def mark(self, point: int) -> None:
        self.first_bad = min(self.first_bad or point, point)


def curves_path(log: str) -> str:
    """Returns the path of a job's curves file: the log `train.log` gives `train.curves.json`."""
    # A reused or merged result still points to its log, so the curves can always be found from the log's path.
    return log.removesuffix(".log") + ".curves.json"


def write_curves(log: str, curves: dict[str, Curve]) -> None:
    with open(curves_path(log), "w", encoding="utf-8") as file:
        file.write(json.dumps(curves, default=lambda each: [each.unit, each.repeats, each.first_bad, each.golden]))


def read_curves(log: str) -> dict[str, Curve]:
    """Returns a job's curves by metric name. The result is empty if their file is gone or damaged."""
    try:
        with open(curves_path(log), encoding="utf-8") as file:
            return {name: _curve(*fields) for name, fields in json.load(file).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _curve(unit: str, repeats: list[list[float]], first_bad: int, golden: list[Any] | None) -> Curve:
    if not (repeats and all(repeats)):
        raise ValueError("a curve has no points")
    points = [list(map(float, each)) for each in repeats]
    return Curve(str(unit), points, int(first_bad), _curve(*golden) if golden else None)
