"""Prepares the curves, such as the loss at each step, that the HTML report draws for a job."""

import math
from collections.abc import Sequence
from functools import lru_cache

from tipc.model.curves import Curve, read_curves
from tipc.model.results import JobResult, Results, differing_values, finite
from tipc.text import one_line

_POINTS_IN_ALL = 200_000  # All the jobs' own curves share this many points.
_FEWEST, _MOST = 16, 600  # These limit the points of one curve.


class PageCurves:
    def __init__(self, results: Results) -> None:
        self._results, self._jobs = results, {job.id: job for job in results.jobs}
        self._read = lru_cache(8)(read_curves)  # Jobs with the same reference tend to be neighbours.
        lines = sum(len(job.samples.get(name, "1")) for job in results.jobs for name in job.curves)
        self._most = max(min(_POINTS_IN_ALL // (lines or 1), _MOST), _FEWEST)

    def of(self, job: JobResult) -> list[dict[str, object]]:
        """Returns a chart for each of the job's curves. If the curve's file is gone, the chart has no lines."""
        charts: list[dict[str, object]] = []
        for name in job.curves:
            if not (own := self._curve(job, name)):
                charts.append({"name": one_line(name), "lines": []})
                continue
            sides = [("own", "this job", own), ("golden", "golden", own.golden)]
            if reference := self._jobs.get(job.reference or ""):
                title = one_line(differing_values(reference.params, job.params))
                sides.append(("reference", title, self._curve(reference, name)))
            lines = [
                {"kind": kind, "title": title, "points": _thinned(points, self._most, own.first_bad)}
                for kind, title, curve in sides
                if curve and (alike := curve.in_unit(own.unit))
                for points in alike.repeats
            ]
            charts.append({"name": one_line(name), "unit": one_line(own.unit), "bad": own.first_bad, "lines": lines})
        return charts

    def _curve(self, job: JobResult, name: str) -> Curve | None:
        return self._read(self._results.log_path(job) or "").get(name)


def _thinned(values: Sequence[float], most: int, marked: int) -> list[tuple[int, float | None]]:
    """Reduces a curve to about `most` points, each as `(position, value)`.

    The curve is cut into equal parts, and each keeps its lowest and highest point, so that no spike is lost. The point
    at the position `marked` is always kept.
    """
    width = math.ceil(2 * len(values) / most)
    kept = {0, len(values) - 1, min(max(marked - 1, 0), len(values) - 1)}
    for start in range(0, len(values), width):
        stretch = range(start, min(start + width, len(values)))
        kept |= {min(stretch, key=values.__getitem__), max(stretch, key=values.__getitem__)}
    return [(place + 1, finite(float(f"{values[place]:.7g}"))) for place in sorted(kept)]
