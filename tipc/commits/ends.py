"""Chooses the good and the bad commit between which a bisection begins."""

from contextlib import suppress

from tipc.analysis.verdicts import slowdowns
from tipc.analysis.verdicts.news import news
from tipc.errors import TipcError, listing
from tipc.model.past import PastRun
from tipc.model.results import Results
from tipc.store.history.database import HistoryError
from tipc.store.history.last_run import LastRun, last_run_of
from tipc.store.history.pending import catch_up

_ADVICE = "name the ends with --good and --bad"


def recalled_run(job_id: str, mode: str | None) -> LastRun | None:
    with suppress(HistoryError):  # A read-only history will do.
        catch_up()
    return last_run_of(job_id, mode)


def choose_ends(job_id: str, mode: str, metric: str | None, good: str | None, bad: str | None) -> tuple[str, str]:
    """Returns the good and the bad commit to bisect between.

    `good` defaults to the last good commit in the history. `bad` defaults to `HEAD` if `good` is given, and otherwise
    to the first bad commit in the history.
    """
    if good is not None:
        return good, "HEAD" if bad is None else bad
    if not (run := recalled_run(job_id, mode)):
        raise TipcError(f"the history has no result of {job_id}; {_ADVICE}")
    last_good, first_bad = _ends_in(run.results, job_id, metric)
    if not (last_good.commit and first_bad.commit):
        raise TipcError(f"the history does not know at which commits {job_id} ran; {_ADVICE}")
    return last_good.commit, first_bad.commit if bad is None else bad


def _ends_in(results: Results, job_id: str, metric: str | None) -> tuple[PastRun, PastRun]:
    """Returns the job's last good run and first bad run. A run is bad if the job failed or `metric` got worse."""
    [job] = [each for each in results.jobs if each.id == job_id]
    worse = {group.metric: group for group in slowdowns(results) if job in group.jobs}
    if metric in worse:
        return worse[metric].last_good, worse[metric].first_bad
    if job.failed:  # With --metric, the job may have failed by that metric's bound.
        story = news(results).get(job_id)
        if not (story and story.last_good and story.first_bad):
            raise TipcError(f"the history has no pass of {job_id} before its failure; {_ADVICE}")
        return story.last_good, story.first_bad
    if job.blocked_by:
        raise TipcError(f"{job_id} was blocked when it last came up; bisect the cause, {job.blocked_by}")
    if metric is not None:
        raise TipcError(f"the history does not show that {metric} of {job_id} got worse; {_ADVICE}")
    advice = f"for what got worse, add --metric {listing(worse, 1)}" if worse else _ADVICE
    raise TipcError(f"{job_id} did not fail when it last ran; {advice}")
