"""Builds the `tipc bisect` command that reports offer beside a new failure or a slowdown."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tipc.analysis.verdicts.news import News
from tipc.model.past import PastRun
from tipc.model.results import JobResult, Results

if TYPE_CHECKING:
    from tipc.analysis.verdicts.changes import Group


def for_failures(results: Results, jobs: Sequence[JobResult], news: Mapping[str, News]) -> str:
    """Returns a `tipc bisect` command for the first newly failing job, or "" if there is none to bisect."""
    new = ((job, news[job.id]) for job in jobs if job.id in news and news[job.id].kind == "new")
    return next(filter(None, (_command(results, job, each.last_good, each.first_bad) for job, each in new)), "")


def for_slowdown(results: Results, group: "Group") -> str:
    """Returns a `tipc bisect` command for a group of jobs whose metric got worse.

    The command names the job with the largest change, since a large change takes the fewest runs to tell from noise.
    """
    job, _ = max(zip(group.jobs, group.changes, strict=True), key=lambda each: abs(each[1].relative or 0))
    return _command(results, job, group.last_good, group.first_bad, "--metric", group.metric)


def _command(results: Results, job: JobResult, good: PastRun | None, bad: PastRun | None, *options: str) -> str:
    """Returns the `tipc bisect` command for the job, or "" if too little is known to bisect it.

    The command names the matrix and both commits, so that it also works on a machine without the history.
    """
    if not (job.source and good and bad and good.commit and bad.commit) or good.commit == bad.commit:
        return ""
    matrix = [job.source, results.mode] if results.mode else [job.source]
    ends = ["--good", good.commit[:10], "--bad", bad.commit[:10]]
    return shlex.join(["tipc", "bisect", job.id, *matrix, *options, *ends])
