"""Judges a commit as good or bad in a bisection, by a job's failure or by a shift in one of its metrics."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Protocol

from tipc.analysis.final_error import final_error
from tipc.analysis.verdicts.changes import Change
from tipc.analysis.verdicts.comparison import fail_alike
from tipc.analysis.verdicts.one_unit import aligned
from tipc.analysis.verdicts.paired import FALSE_ALARMS, Estimate, as_change, estimate, shift_between
from tipc.commits.search import Finding
from tipc.errors import TipcError, count
from tipc.model.results import JobResult

Run = Callable[[str], JobResult]  # It runs the job at this commit.

LINK_ADVICE = "if it needs files that are not in git, name them with --link"
_CONFIRMATIONS = 2
_LEAST_SHARE = 1 / 3  # A commit is blamed only for at least this part of the whole move.
_MISTAKES = 0.002  # This is the chance of misjudging one commit.


class Symptom(Protocol):
    def test(self, commit: str) -> Finding: ...

    def confirm(self, last_good: str, first_bad: str) -> tuple[bool, str]:
        """Reruns the job at both commits. Returns whether `first_bad` is still to blame, and what the runs showed."""


def _ending(job: JobResult) -> str:
    if job.failed:
        return final_error(job)
    return "it passed" if job.status == "passed" else f"it was {job.status} ({job.reason})"


class Failure:
    def __init__(self, run: Run, good: str, bad: str) -> None:
        """Runs the job at both commits, to check that it passes at `good` and fails at `bad`."""
        self._run, self._failure = run, run(bad)
        if not self._failure.failed:
            advice = "for a slowdown, add --metric; else the cause may lie in the environment or an uncommitted edit"
            how = _ending(self._failure)
            advice = advice if self._failure.status == "passed" else LINK_ADVICE
            raise TipcError(f"the job does not fail at the bad commit, {bad[:10]}: {how}; {advice}")
        before = run(good)
        # The job may fail at `good` too, as long as some of its tests fail only at `bad`.
        self._tests = self._failure.failed_test_names - before.failed_test_names
        if self._judge(before).verdict != "good":
            raise TipcError(
                f"the job does not pass at the good commit, {good[:10]}: {_ending(before)}; "
                f"{LINK_ADVICE}, or else the cause may lie in the environment"
            )

    def test(self, commit: str) -> Finding:
        return self._judge(self._run(commit))

    def confirm(self, last_good: str, first_bad: str) -> tuple[bool, str]:
        """Reruns the job at both commits, since a flaky job could have misled the search."""
        for commit, expected in [(last_good, "good"), (first_bad, "bad")] * _CONFIRMATIONS:
            if (found := self.test(commit)).verdict != expected:
                advice = "the job is flaky, so give its step a `repeat` that makes it fail every time"
                return False, f"{commit[:10]} was {expected} at first, but later {found.why}; {advice}"
        return True, found.why

    def _judge(self, job: JobResult) -> Finding:
        passed_tests = {case.full_name for case in job.tests if case.status == "passed"}
        if job.status == "passed":
            return Finding("good", _ending(job))
        if self._tests & job.failed_test_names or (not self._tests and job.failed and fail_alike(job, self._failure)):
            return Finding("bad", _ending(job))
        if self._tests and self._tests <= passed_tests:
            return Finding("good", "only other tests fail")
        return Finding("skipped", _ending(job))


class _Unmeasured(TipcError):
    """A run gave no value of the metric."""


class Shift:
    """Judges a commit as good or bad by a metric, for `tipc bisect --metric`.

    If a job takes 50 ms at the good commit and 65 ms at the bad one, a commit with 63 ms is bad. The good commit is
    measured again each time, since the machine's speed may drift.
    """

    def __init__(self, run: Run, good: str, bad: str, metric: str, rounds: int) -> None:
        self._run, self._good, self._metric, self._rounds = run, good, metric, rounds
        try:
            self._whole, self._change = self._compare(good, bad)
        except _Unmeasured as error:
            raise TipcError(f"{error}; {LINK_ADVICE}") from None
        if self._change.kind != "moved":
            raise TipcError(
                f"the two ends do not differ after {count(self._change.rounds, 'round')}: {self._told(self._change)}; "
                "give more --rounds, or else the cause may lie in the machine or the environment"
            )
        # A round votes for the nearer end. The noisier the metric, the greater the lead that one side needs.
        wrong = NormalDist().cdf(-abs(self._whole.shift) / 2 / self._whole.deviation)
        self._lead = max(math.ceil(math.log(_MISTAKES) / math.log(wrong / (1 - wrong))), 2) if wrong else 2

    def test(self, commit: str) -> Finding:
        results, lead, whole = list[JobResult](), 0, self._whole
        try:
            while abs(lead) < self._lead and len(results) < 2 * self._rounds:
                *_, base, new = self._add_round(results, self._good, commit)[0]
                if whole.is_relative and min(base, new) <= 0:
                    return Finding("skipped", f"{self._metric} is {new:g}, unlike at either end")
                shift = shift_between(base, new, whole.is_relative)
                lead += 1 if shift / whole.shift > 0.5 else -1
        except _Unmeasured as error:
            return Finding("skipped", str(error).partition(": ")[2])
        if abs(lead) < self._lead:
            return Finding("skipped", f"{self._metric} lies about halfway between the two ends")
        votes = f"{(len(results) // 2 + abs(lead)) // 2} of {count(len(results) // 2, 'round')}"
        return Finding("bad" if lead > 0 else "good", f"{self._metric} was nearer to that end in {votes}")

    def confirm(self, last_good: str, first_bad: str) -> tuple[bool, str]:
        """Returns whether `first_bad` is to blame for the metric's change, and the evidence as text.

        A commit is not blamed if it caused only a small part of the change.
        """
        try:
            found, change = self._compare(last_good, first_bad)
        except _Unmeasured as error:
            return False, str(error)
        text = f"{self._told(change)} at {first_bad[:10]}, out of {self._change.figures()} between the two ends"
        if change.kind != "moved":
            return False, f"no single commit stands out from the noise: {text}"
        if found.difference / self._whole.difference < _LEAST_SHARE:
            return False, f"it moved in several steps, so bisect before and after this one: {text}"
        return True, text

    def _compare(self, base: str, new: str) -> tuple[Estimate, Change]:
        results: list[JobResult] = []
        for number in range(1, self._rounds + 1):
            values, resolution = self._add_round(results, base, new)
            found = estimate(values, resolution)
            # Fewer rounds would tell too little of the noise, by which the search goes.
            if number >= 3 and (found.differs(FALSE_ALARMS / self._rounds) or len(set(values)) == 1):
                break
        kind = "moved" if found.differs(FALSE_ALARMS / self._rounds) else "undecided"
        return found, as_change(found, kind, results[-1], self._metric, number)

    def _add_round(self, results: list[JobResult], base: str, new: str) -> tuple[list[float], float]:
        """Runs the job once more at both commits, and appends the two results to `results`.

        Returns the metric's values so far, converted to the same unit, and their precision (0.01 for a printed 0.93).
        """
        order = (new, base) if len(results) % 4 == 0 else (base, new)
        pair = {commit: self._measure(commit) for commit in order}
        results += [pair[base], pair[new]]
        scale = aligned(results, self._metric)
        if scale.unit_problem:
            raise _Unmeasured(f"{self._metric} has another unit at {new[:10]}: {scale.unit_problem}")
        return scale.values, scale.resolution

    def _measure(self, commit: str) -> JobResult:
        job = self._run(commit)
        # A job that fails only by a check, such as this metric's own bound, has still measured it.
        if job.exit_code != 0 or job.status == "timeout" or job.metrics.get(self._metric) is None:
            raise _Unmeasured(f"the job gives no {self._metric} at {commit[:10]}: {_ending(job)}")
        return job

    def _told(self, change: Change) -> str:
        return f"{self._metric} {change.figures()}"
