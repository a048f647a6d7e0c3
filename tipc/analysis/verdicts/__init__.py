"""Compares a run with earlier ones, for `tipc compare` and the reports."""

from typing import TYPE_CHECKING

from tipc.model.results import Results

if TYPE_CHECKING:
    from tipc.analysis.verdicts.changes import Group


def slowdowns(results: Results) -> list["Group"]:
    """Returns the metrics that are worse than in earlier runs, the worst first."""
    if not any(job.metrics and job.id in results.past for job in results.jobs):
        return []
    from tipc.analysis.verdicts.regressions import metric_changes
    from tipc.analysis.verdicts.tolerance import Tolerances

    return metric_changes(results, Tolerances()).groups_of("worse")
