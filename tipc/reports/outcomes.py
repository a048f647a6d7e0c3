"""Counts jobs by how they ended, in the words that every report uses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence

from tipc.errors import count, listing
from tipc.model.results import MOST_COUNTED, Case, JobResult, Results
from tipc.reports.left_out import left_out_count
from tipc.text import duration, one_line

# The worst comes first. Each job has exactly one outcome, so a `flaky` job does not also count as `passed`.
OUTCOMES = ("failed", "timeout", "allowed", "cancelled", "blocked", "flaky", "passed", "skipped")
_MOST_WARNINGS = 10
_PHRASES = {"timeout": "timed out", "allowed": "failed but allowed"}


def outcome(job: JobResult) -> str:
    return "flaky" if job.flaky else "allowed" if job.allow_failure and job.failed else job.status


def verdict(results: Results) -> str:
    if results.interrupted:
        return "interrupted"
    return "failed" if results.failed else "passed" if results.ok else "unfinished"


def tally(results: Results, quote: Callable[[str], str] = one_line) -> str:
    """Counts the outcomes, as in "2 failed, 10 passed (12 jobs in 3.1 s)"."""
    counts = Counter(map(outcome, results.jobs))
    parts = [f"{counts[name]:,} {_PHRASES.get(name, name)}" for name in OUTCOMES if counts[name]]
    parts += [f"{results.unfinished:,} unfinished"] if results.unfinished else []
    text = f"{', '.join(parts) or 'none'} ({_extent(results)} in {duration(results.seconds)})"
    reused = sum(job.reused for job in results.jobs)
    if reused or counts["skipped"]:  # A run that did nothing must not read like a fresh pass.
        text += f"; {sum(bool(job.attempts) and not job.reused for job in results.jobs):,} ran"
        text += f", {reused:,} reused" if reused else ""
    if tests := tally_of_tests([case for job in results.jobs for case in job.tests]):
        text += f"; tests: {tests}"
    if results.left_out:
        text += f"; {left_out_count(results)}"
    return "; ".join([text, *map(quote, results.gaps)])


def _extent(results: Results) -> str:
    """Returns the run's size, as in "40 jobs", or "3 of 40 jobs" if only some were selected."""
    if not results.partial or results.plan_size == results.total:
        return count(results.total, "job")
    if results.plan_size < results.total:
        return count(results.total, "selected job")
    return f"{results.total:,} of {'at most ' * (results.plan_size > MOST_COUNTED)}{count(results.plan_size, 'job')}"


def tally_of_tests(cases: Sequence[Case]) -> str:
    counts = Counter(case.status for case in cases)
    return ", ".join(f"{counts[name]:,} {name}" for name in ("failed", "passed", "skipped") if counts[name])


def step_table(results: Results) -> tuple[list[str], list[list[str]]]:
    """Returns the heading and rows of the table that counts how many jobs of each step passed, failed and so on."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    seconds: defaultdict[str, float] = defaultdict(float)
    for job in results.jobs:
        counts[job.step]["reused" if job.reused else outcome(job)] += 1
        seconds[job.step] += 0 if job.reused else job.seconds
    seen = {name for step in counts.values() for name in step}
    columns = ["passed", "failed", *(name for name in (*OUTCOMES, "reused") if name in seen - {"passed", "failed"})]
    rows = [
        [one_line(name), f"{step.total():,}", *(f"{step[column]:,}" for column in columns), duration(seconds[name])]
        for name, step in counts.items()
    ]
    return ["step", "jobs", *columns, "time"], rows


def asides(
    results: Results, quote: Callable[[str], str] = one_line, folded: Container[str] = ()
) -> list[tuple[str, list[JobResult]]]:
    """Returns a report's remarks, such as "2 jobs passed only after a retry", each with the jobs to list under it.

    `folded` holds the ids of jobs that the report already shows under a failure. They are not counted again.
    """
    jobs: defaultdict[str, list[JobResult]] = defaultdict(list)
    for job in results.jobs:
        if job.id not in folded:
            jobs[outcome(job)].append(job)
    begun = sum(bool(job.attempts) for job in jobs["cancelled"])
    endings = {
        "allowed": "failed with allow_failure set, which does not fail the run",
        "flaky": "passed only after a retry",
        "blocked": "did not run, because a needed job failed",
        "cancelled": f"cancelled when the run was stopped, {begun:,} while running",
    }
    found = [
        (f"{count(len(jobs[name]), 'job')} {ending}", jobs[name] if name in ("allowed", "flaky") else [])
        for name, ending in endings.items()
        if jobs[name]
    ]
    if unexpected := [job for job in results.jobs if job.unexpected_pass]:
        found.append(
            (f"{count(len(unexpected), 'job')} passed unexpectedly, although allow_failure is set", unexpected)
        )
    warned = Counter((job.step, text) for job in results.jobs if job.status == "passed" for text in job.warnings)
    found += [
        (f"warning: in {count(number, 'job')} of {quote(step)}, {quote(text)}", [])
        for (step, text), number in warned.most_common(_MOST_WARNINGS)
    ]
    if results.outdated:
        what = "with a result that is out of date, as the job or what it needs has changed since"
        found.append((f"{count(len(results.outdated), 'job')} {what}: {quote(listing(results.outdated))}", []))
    if (missing := results.unfinished - len(results.outdated)) > 0:
        cause = "the run was stopped" if results.interrupted else "the run is still going, or was killed"
        found.append((f"{count(missing, 'job')} with no result: {cause}", []))
    return found


def begun_without_result(results: Results) -> str:
    return one_line(listing(results.running, 8))


def ending(job: JobResult) -> str:
    """Says why the job did not pass, or how many attempts it took."""
    if job.flaky:
        return f"passed at attempt {job.attempts}"
    if job.unexpected_pass:
        return "passed, so its allow_failure may no longer be needed"
    return (job.reason or job.status) + (f", in the last of {job.attempts} attempts" if job.attempts > 1 else "")
