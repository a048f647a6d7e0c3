"""Finds the commit at which a job began to fail, or one of its metrics moved, for `tipc bisect`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from tipc import git
from tipc.analysis.final_error import final_error
from tipc.commits.search import Finding, check_ends, narrow
from tipc.commits.side import Notify, Side, on_first_cards, pool_of
from tipc.commits.symptoms import Failure, Run, Shift, Symptom
from tipc.commits.worktree import UnusableCommit, Worktree
from tipc.errors import TipcError, suggest
from tipc.execute.options import Options
from tipc.model.bisection import Bisection, Commit
from tipc.model.results import JobResult
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.session.preflight import Survey


def bisect(
    job_id: str,
    whole: Suite,
    options: Options,
    *,
    good: str,
    bad: str,
    metric: str | None,
    rounds: int,
    links: Sequence[str],
    notify: Notify,
) -> Bisection:
    if rounds < 3:
        raise TipcError("--rounds must be 3 or more")
    if not whole.has_id(job_id):
        raise TipcError(f"no job has the id {job_id!r}; `tipc plan` lists the ids")
    if whole.selection.filters and job_id not in whole.selected_ids():
        raise TipcError(f"the selectors leave out {job_id}; its id is enough")
    good, bad = git.resolve(good), git.resolve(bad)
    check_ends(good, bad)
    suite = whole.reselected(Selection(only=(job_id,)))
    plan = list(Survey(suite, None).jobs())
    [job] = [each for each in plan if each.id == job_id]
    if metric is not None and metric not in (names := [each.name for each in job.rules.metrics]):
        raise TipcError(f"--metric: {job_id} has no metric {metric!r}{suggest(metric, names)}")
    options = on_first_cards(options, pool_of(options), [job], plan)
    with ExitStack() as stack:
        trees = [stack.enter_context(closing(Worktree(links))) for _ in range(2)]
        commits = _Commits(job_id, suite, options, trees, notify)
        return find_first_bad(job_id, commits.run, good, bad, metric, rounds, notify)


def find_first_bad(
    job_id: str, run: Run, good: str, bad: str, metric: str | None, rounds: int, notify: Notify
) -> Bisection:
    runs = []

    def counted(commit: str) -> JobResult:
        runs.append(commit)
        return run(commit)

    def test(commit: str) -> Finding:
        try:
            return symptom.test(commit)
        except UnusableCommit as error:
            return Finding("skipped", str(error))

    notify(f"checking that {good[:10]} is good and {bad[:10]} is bad")
    symptom: Symptom = Failure(counted, good, bad) if metric is None else Shift(counted, good, bad, metric, rounds)
    candidates, last_good, skipped = narrow(good, bad, test, notify)
    notify(f"checking {last_good[:10]} and {candidates[-1][:10]} again")
    holds, evidence = symptom.confirm(last_good, candidates[-1])
    # If the reruns did not confirm the search, any commit between the ends may be to blame.
    suspects = [_described(each) for each in candidates] if holds else []
    return Bisection(job_id, metric, suspects, last_good if holds else good, evidence, skipped, len(runs))


def _described(commit: str) -> Commit:
    author, subject = git.answer("show", "--no-patch", "--no-show-signature", "--format=%an%n%s.", commit).split("\n")
    return Commit(commit, author, subject.removesuffix("."))


class _Commits:
    """Runs the bisected job at any commit.

    The two most recently used commits stay checked out, so that another run at either needs no new build.
    """

    def __init__(self, job_id: str, suite: Suite, options: Options, trees: list[Worktree], notify: Notify) -> None:
        self._job_id, self._suite, self._options, self._notify = job_id, suite, options, notify
        self._free = trees
        self._sides: dict[str, tuple[Worktree, Side]] = {}  # The commit that ran longest ago comes first.

    def run(self, commit: str) -> JobResult:
        if commit not in self._sides:
            if not self._free:
                self._free.append(self._sides.pop(next(iter(self._sides)))[0])
            self._free[-1].check_out(commit)
            tree = self._free.pop()
            self._sides[commit] = tree, Side(self._suite, tree.scratch, self._notify, tree)
        _, side = self._sides[commit] = self._sides.pop(commit)
        results = side.run([self._job_id], self._options)
        job = results[self._job_id]
        if cause := results.get(job.blocked_by or ""):
            return replace(job, reason=f"{job.reason}: {final_error(cause)}")
        return job
