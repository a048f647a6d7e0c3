"""Runs each job in turns at the base commit and in the working tree, until its metrics have a verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from tipc.analysis.verdicts.changes import Change
from tipc.analysis.verdicts.comparison import fail_alike
from tipc.analysis.verdicts.paired import FALSE_ALARMS, Pair, judge
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.commits.side import Notify, Side, on_first_cards, pool_of, run_both
from tipc.execute.options import Options
from tipc.model.job import Job
from tipc.model.results import JobResult


class Rounds:
    """Repeats the jobs on both sides of an `ab` comparison, and collects their results.

    All repeats of one step come before the next step, so that jobs find the same files as in a normal run.
    """

    def __init__(self, jobs: Sequence[Job], tolerances: Tolerances, most: int, progress: Notify) -> None:
        self._jobs, self._tolerances, self._most, self._progress = jobs, tolerances, most, progress
        self._names = {job.id: [metric.name for metric in job.rules.metrics] for job in jobs}
        # Each look at each metric is one more chance of a false alarm.
        self._chance = FALSE_ALARMS / max(sum(map(len, self._names.values())), 1) / most
        self._pairs: defaultdict[str, list[Pair]] = defaultdict(list)
        self.base: dict[str, JobResult] = {}  # This keeps a pass, if there was any.
        self.new: dict[str, JobResult] = {}  # This keeps a failure, if there was any.
        # The keys are a job's id and a metric's name.
        self.changes: defaultdict[str, dict[str, Change | None]] = defaultdict(dict)
        self.unrepeatable: set[str] = set()  # These jobs passed at first, and then failed alike on both sides.

    def run(self, base: Side, new: Side, options: Options) -> None:
        pool, done = pool_of(options), 0
        # Services and clean-ups come along with the jobs that they serve.
        own = [job for job in self._jobs if not (job.is_service or job.rules.always)] or self._jobs
        for batch in _batches(own, options.jobs or 1, len(pool) if pool else None):
            pinned = on_first_cards(options, pool, batch, self._jobs)
            ids, done = [job.id for job in batch], done + len(batch)
            for number in range(1, self._most + 1):
                before, after = run_both(base, new, ids, pinned, number)
                for job_id, result in after.items():
                    self._add(before[job_id], result)
                for job_id in ids:
                    self._progress(f"[{done}/{len(own)}] {job_id}, round {number}: {self._state(job_id)}")
                if not (ids := [job_id for job_id in ids if self._is_open(job_id, number)]):
                    break

    def is_judged(self, job_id: str) -> bool:
        """Tells whether `ab` should judge the job's metrics. For example, it should not if the job now crashes."""
        return self.new[job_id].status == "passed" or _measure_alike(self.base[job_id], self.new[job_id])

    def _is_open(self, job_id: str, rounds: int) -> bool:
        """Tells whether the job needs another round, as when it is still unclear whether a metric has changed."""
        base = self.base[job_id]
        if (base.failed or base.status == "blocked") and self.new[job_id].status == "passed":
            return rounds == 1  # One chance failure of the base must not hide a slowdown.
        if not _measure_alike(base, self.new[job_id]):
            return False
        known = self.changes[job_id]
        return any(name not in known or _is_undecided(known[name]) for name in self._names[job_id])

    def _add(self, before: JobResult, after: JobResult) -> None:
        job_id = after.id
        has_passed = any(new.status == "passed" for _, new in self._pairs[job_id])
        if has_passed and before.failed and after.failed and fail_alike(before, after):
            self.unrepeatable.add(job_id)
            self.base[job_id] = before
        if job_id not in self.base or (self.base[job_id].status != "passed" and job_id not in self.unrepeatable):
            self.base[job_id] = before
        if job_id not in self.new or not self.new[job_id].failed:
            self.new[job_id] = after
        if before.reused or after.reused or job_id in self.unrepeatable or not _measure_alike(before, after):
            return
        if before.gpus != after.gpus:  # Another run had one of the cards.
            return
        self._pairs[job_id].append((before, after))
        known = self.changes[job_id]
        for name in self._names.get(job_id, ()):
            if name not in known or _is_undecided(known[name]):
                known[name] = judge(self._pairs[job_id], name, self._tolerances, self._chance)

    def _state(self, job_id: str) -> str:
        before, after = self.base[job_id].status, self.new[job_id].status
        changes = [each for each in self.changes[job_id].values() if each]
        if changes and _measure_alike(self.base[job_id], self.new[job_id]):
            return "; ".join(f"{each.metric} {each.figures()}, {each.kind}" for each in changes)
        return f"{before} -> {after}"


def _measure_alike(before: JobResult, after: JobResult) -> bool:
    """Tells whether the metrics of two results can be compared.

    They can if both jobs passed, or if both exited 0 and then failed a check such as `min`.
    """
    fail_a_check = all(job.status == "failed" and job.exit_code == 0 and job.metrics for job in (before, after))
    return fail_a_check or before.status == after.status == "passed"


def _is_undecided(change: Change | None) -> bool:
    return change is not None and change.kind == "undecided"


def _batches(jobs: Sequence[Job], most: int, cards: int | None) -> Iterator[list[Job]]:
    """Yields batches of consecutive jobs of one step, each small enough to start all at once.

    That way no job waits for whichever card is free first, so each job gets the same card in every round.
    """
    for _, of_step in groupby(jobs, key=lambda job: job.key.groups):
        batch: list[Job] = []
        for job in of_step:
            is_too_wide = cards is not None and sum(each.width for each in (*batch, job)) > cards
            if batch and (len(batch) == most or is_too_wide):
                yield batch
                batch = []
            batch.append(job)
        yield batch
