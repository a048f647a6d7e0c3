"""Compares the working tree with a commit, for `tipc ab`."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tipc import git
from tipc.analysis.final_error import final_error, signatures
from tipc.analysis.verdicts.changes import Change, Comparison, grouped
from tipc.analysis.verdicts.comparison import fail_alike, status_changes
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.commits.rounds import Rounds
from tipc.commits.side import Notify, Side
from tipc.commits.worktree import Worktree
from tipc.errors import TipcError, listing
from tipc.execute.options import Options
from tipc.model.past import PastRun
from tipc.model.results import JobResult, Results
from tipc.plan.suite import Suite
from tipc.reports.comparison_report import as_markdown
from tipc.reports.markup import code
from tipc.session.git import commit_here
from tipc.session.preflight import Survey


@dataclass(frozen=True)
class AbResults:
    ref: str
    commit: str  # This is the full hash of `ref`.
    comparison: Comparison = field(default_factory=Comparison, repr=False)
    jobs: Sequence[JobResult] = field(default=(), repr=False)  # These ran in the working tree.
    gaps: Sequence[str] = ()  # Each text says why some jobs could not be compared.

    @property
    def changes(self) -> list[Change]:
        return self.comparison.changes

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]

    @property
    def ok(self) -> bool:
        return not (self.regressions or self.gaps)

    @property
    def as_run(self) -> Results:
        return Results(folder=Path(), jobs=self.jobs, total=len(self.jobs))

    def markdown(self) -> str:
        """Gives the text of a pull request's comment."""
        sides = f"The jobs took turns at {code(self.ref)} ({self.commit[:10]}) and with this change."
        return as_markdown(self.comparison, self.as_run, self.gaps, sides if self.jobs else "No job is touched.")


def compare_with(
    ref: str,
    suite: Suite | None,
    options: Options,
    *,
    tolerances: Tolerances,
    rounds: int,
    links: Sequence[str],
    notify: Notify,
) -> AbResults:
    """Runs the suite at the commit `ref` and in the working tree, and compares the results.

    `suite` is `None` if `--since` selected no job.
    """
    if rounds < 1:
        raise TipcError("--rounds must be 1 or more")
    commit = git.resolve(ref)
    if suite is None:
        return AbResults(ref, commit)
    jobs = list(Survey(suite, None, keeps_all=True).jobs())
    tolerances.check_names({metric.name for job in jobs for metric in job.rules.metrics})
    found = Rounds(jobs, tolerances, rounds, notify)
    with closing(Worktree(links)) as worktree:
        worktree.check_out(commit)
        found.run(Side(suite, worktree.scratch, notify, worktree), Side(suite, worktree.scratch, notify), options)
        uncompared = list(_uncompared(found, ref))
        if gained := {job_id: job for job_id, job in found.new.items() if _falls_short(found.base[job_id], job)}:
            notify(f"checking that your files alone mend what fails or is missing at {ref}")
            uncompared += _not_mended(gained, _copy_of_working_tree(suite, worktree, notify), options)
    ended = [found.new[job.id] for job in jobs if job.id in found.new]
    changes = [change for job in ended for change in _changes_of(job, found)]
    moves = [change for change in changes if change.kind in ("worse", "better", "moved")]
    judged = [job for job in ended if found.is_judged(job.id) and found.changes[job.id]]
    groups = grouped(moves, judged, PastRun(time.time(), commit), PastRun(time.time(), *commit_here()))
    return AbResults(ref, commit, Comparison(changes, list(groups)), ended, uncompared)


def _changes_of(job: JobResult, found: Rounds) -> Iterator[Change]:
    before = found.base[job.id]
    change = Change("", job.id, before.status, job.status, allowed=job.allow_failure)
    if before.failed and job.failed and not job.failed_tests and not fail_alike(before, job):
        # The first error may only be for want of a file that is not in git, and must not excuse the second.
        yield change._replace(kind="newly_failing", error=final_error(job), note="with another error")
    elif before.status == "blocked" and job.status == "passed":
        yield change._replace(kind="fixed")
    else:
        yield from status_changes(before.status, job, _broken_tests(before, job))
    if found.is_judged(job.id):
        yield from filter(None, found.changes[job.id].values())


def _broken_tests(before: JobResult, job: JobResult) -> set[str]:
    """Returns the tests that newly fail, or that fail with another error than before."""
    known = {(case.full_name, signatures(case.message, ())) for case in before.failed_tests}
    return {case.full_name for case in job.failed_tests if (case.full_name, signatures(case.message, ())) not in known}


def _uncompared(found: Rounds, ref: str) -> Iterator[str]:
    statuses = {job_id: {found.base[job_id].status, job.status} for job_id, job in found.new.items()}
    if again := sorted(found.unrepeatable):
        yield f"{listing(again, 3)} failed on both sides when run again; write output to {{{{ job.dir }}}}"
    elif not any("passed" in both for both in statuses.values()):
        yield f"no job passed, at {ref} or now"
    elif broken := [job.id for job in found.new.values() if _says_nothing(job, found)]:
        yield f"{listing(broken, 3)} passed on neither side, so nothing was compared; mend such jobs or leave them out"
    measured = [job_id for job_id in statuses if found.base[job_id].metrics or found.new[job_id].metrics]
    one_sided = [job_id for job_id in statuses if statuses[job_id] == {"passed", "skipped"}]
    # What lets the working tree skip a job may be an old build, which its other jobs have then measured.
    if skipped := [job_id for job_id in one_sided if job_id in measured or found.new[job_id].status == "skipped"]:
        yield f"skip_if let {listing(skipped, 3)} run on one side only; remove old output, or share data with --link"
    if apart := [job_id for job_id in measured if statuses[job_id] == {"passed"} and not found.changes[job_id]]:
        yield f"{listing(apart, 3)} never had the same cards on both sides, so name some with --gpus"


def _says_nothing(job: JobResult, found: Rounds) -> bool:
    """Tells whether `ab` learned nothing about a job, as when it crashes with the same error at both commits."""
    if found.new.get(job.blocked_by or "", job).allow_failure:
        return False
    if job.status == "blocked":
        return found.base[job.id].status == "blocked"
    has_compared = any(found.changes[job.id].values()) or any(case.status == "passed" for case in job.tests)
    return not has_compared and any(change.kind == "still_failing" for change in _changes_of(job, found))


def _copy_of_working_tree(suite: Suite, worktree: Worktree, notify: Notify) -> Side:
    """Copies the user's tracked files, with their uncommitted edits, into the worktree."""
    patch = worktree.scratch / "edits.patch"
    patch.write_bytes(os.fsencode(git.output("diff-index", "--patch", "--binary", "--ignore-submodules", "HEAD")))
    worktree.check_out("HEAD")
    worktree.other_versions = []  # The patch makes the two alike.
    side = Side(suite, worktree.scratch, notify, worktree)
    if patch.stat().st_size:
        with side.entered():
            git.output("-C", git.top_folder(), "apply", "--whitespace=nowarn", str(patch))
    return side


def _falls_short(job: JobResult, new: JobResult) -> str:
    """Says what went wrong for a job in a temporary copy of the project but went right in the user's checkout.

    `job` is the result in the copy, and `new` is the result in the checkout. The text describes a failure or a missing
    metric, and is "" if there is neither.
    """
    if job.failed and not new.failed:
        return final_error(job)
    missing = [name for name, value in new.metrics.items() if value is not None and job.metrics.get(name) is None]
    return f"it gives no {listing(missing, 3)}" if missing and job.status == new.status == "passed" else ""


def _not_mended(gained: Mapping[str, JobResult], side: Side, options: Options) -> Iterator[str]:
    """Yields a warning if some jobs only appear to be fixed by the user's change.

    A job may fail at the base commit just because the untracked `data/` is missing there. To check, this reruns the
    job in a copy of the user's tracked files, which lacks `data/` too. If the job fails there, the fix is in doubt.
    """
    copies = side.run(list(gained), options)
    if short := {job_id: how for job_id, job in gained.items() if (how := _falls_short(copies[job_id], job))}:
        yield (
            f"{listing(list(short), 3)} cannot run outside your checkout: {next(iter(short.values()))}; "
            "name untracked data with --link, and `git add` new files"
        )
