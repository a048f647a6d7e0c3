"""Runs jobs on one version of the project, for `ab` and `bisect`."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from tipc.commits.opens import noting_opens
from tipc.commits.set_up import SetUp
from tipc.commits.worktree import Worktree
from tipc.errors import TipcError, listing
from tipc.execute.accelerators import Accelerator
from tipc.execute.cards import MachineCards
from tipc.execute.options import Options
from tipc.matrix.spec import MatrixSpec
from tipc.model.job import Job
from tipc.model.results import JobResult
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.session.trial import run_trial

Notify = Callable[[str], None]
DEFAULT_ROUNDS = 20
_TRIES = 3


class Side:
    """Runs jobs on one version of the project: the commit in `worktree`, or else the user's working tree."""

    def __init__(self, suite: Suite, scratch: Path, notify: Notify, worktree: Worktree | None = None) -> None:
        self._specs = [_from_here(planner.spec) for planner in suite.planners]
        self._mode, self._selection = suite.mode, suite.selection
        self._scratch, self._notify, self._worktree = scratch, notify, worktree
        self._set_up = SetUp()
        self._trusted: set[str] = set()  # These jobs have passed without opening a file of the checkout.

    def run(self, ids: Sequence[str], options: Options) -> dict[str, JobResult]:
        """Runs these jobs with what they need, and returns all the results by id.

        Raises `TipcError` if a job reads the user's version of a file instead of this commit's. An absolute path in a
        Makefile can cause that.
        """
        worktree = self._worktree
        if worktree is None or self._trusted.issuperset(ids):
            return self._run_once(ids, options, ())[0]
        # Linux does not say who has opened a file. A job does so on every try, but the user's editor does not.
        suspects = worktree.other_versions
        for number in range(_TRIES):
            if number:
                self._notify(f"{suspects[0]} was opened meanwhile; running again to see whether a job did it")
                worktree.check_out(worktree.commit)  # Otherwise `make` would find nothing to do.
                self._set_up = SetUp()
            results, suspects = self._run_once(ids, options, [*suspects, *worktree.built_programs()])
            if not suspects:
                self._trusted.update(job_id for job_id in ids if results[job_id].status == "passed")
                return results
        raise TipcError(
            f"{suspects[0]} was opened each time that {listing(ids)} ran at {worktree.commit[:12]}, and it is the "
            "checkout's file and not that commit's; have jobs use a relative path, or share an untracked file with "
            "--link. If something else keeps opening it, such as an editor's `git status`, stop that and try again"
        )

    def _run_once(
        self, ids: Sequence[str], options: Options, watched: Sequence[str]
    ) -> tuple[dict[str, JobResult], list[str]]:
        """Runs the jobs. Returns their results by id, and a list of the `watched` files that were opened meanwhile."""
        folder = self._scratch / os.urandom(6).hex()
        self._set_up.begin(ids, folder)
        with self.entered():
            # The plan is made anew, since templates can name the current folder and the environment.
            suite = Suite(self._specs, self._mode, Selection(only=tuple(ids)))
            with noting_opens(watched) as opened:
                results = run_trial(suite, options, folder, self._set_up, self._notify)
        self._set_up.end()
        return results, sorted(opened)

    def entered(self) -> AbstractContextManager[None]:
        return self._worktree.entered(self._all_jobs) if self._worktree else nullcontext()

    def _all_jobs(self) -> Iterator[Job]:
        return Suite(self._specs, self._mode, self._selection).jobs()


def run_both(
    base: Side, new: Side, ids: Sequence[str], options: Options, round_number: int
) -> tuple[dict[str, JobResult], dict[str, JobResult]]:
    """Runs the jobs on both versions. The order alternates each round, in case the machine is slowing down."""
    results = {side: side.run(ids, options) for side in ((base, new) if round_number % 2 else (new, base))}
    return results[base], results[new]


def pool_of(options: Options) -> tuple[str, ...] | None:
    """Returns the cards that `--gpus` names. Call it only once, since `--gpus free` may give other cards later."""
    if options.gpus is None:
        return None
    machine = MachineCards(Accelerator(options.accelerator), options.card_bytes)
    try:
        return machine.pool(options.gpus)
    finally:
        machine.close()


def on_first_cards(options: Options, pool: Sequence[str] | None, batch: Sequence[Job], plan: Sequence[Job]) -> Options:
    """Cuts `--gpus` down to the cards that the jobs in `batch` need.

    With spare cards, a job could get card 0 at one commit and card 3 at the other, which would skew the comparison.
    """
    others = plan if any(job.edges for job in batch) else [job for job in plan if job.rules.always]
    services = sum(job.width for job in others if job.is_service)  # Services keep their cards while their clients run.
    cards = max([1, sum(job.width for job in batch), *(job.width for job in others)]) + services
    return replace(options, gpus=pool[:cards]) if pool else options


def _from_here(spec: MatrixSpec) -> MatrixSpec:
    """Makes the matrix's path relative, so that job ids, which begin with it, are the same in any copy of the code."""
    if not os.path.isabs(spec.origin.file):
        return spec
    spec = copy.copy(spec)
    spec.origin = replace(spec.origin, file=os.path.relpath(spec.origin.file))
    return spec
