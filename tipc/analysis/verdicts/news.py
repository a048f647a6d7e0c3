"""Sorts a run's failures into new ones, old ones, and those of jobs that often flip between passing and failing."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from tipc.analysis.findings import Quote
from tipc.model.environment import differences
from tipc.model.past import Past, PastRun
from tipc.model.results import Case, JobResult, Results

Kind = Literal["new", "flipping", "old", "first", "fixed"]
HEADINGS: dict[Kind, str] = {
    "new": "new failures",
    "flipping": "failures of jobs that often flip",
    "old": "failing before too",
    "first": "failures of jobs with no earlier result",
    "fixed": "fixed",
}
# Breaking and being fixed are two flips. A second breakage should still count as new, so it takes four.
_RECENT_RUNS, _MANY_FLIPS = 12, 4
_MOST_CHANGES = 10


class News(NamedTuple):
    kind: Kind
    text: str  # It holds no text from the user, so it needs no quoting.
    last_good: PastRun | None = None
    first_bad: PastRun | None = None
    changes: tuple[str, ...] = ()  # These say how the environment differs from that of the last good run.


class Section(NamedTuple):
    heading: str
    # It maps each set of environment changes to the ids and texts of the jobs that have it.
    groups: dict[tuple[str, ...], list[tuple[str, str]]]
    more: int


def news(results: Results) -> dict[str, News]:
    """Maps the id of each failed or fixed job to how it compares with earlier runs, such as "new" or "fixed".

    Returns an empty map if the history has no earlier run of these jobs.
    """
    if not results.past:
        return {}
    now = results.as_past
    changes = cache(lambda old, new: tuple(text for _, text in differences(old, new, results.environments)))
    found = {}
    for job in results.jobs:
        if each := _news_of(job, past := results.past.get(job.id), now):
            old, new = past.good_environment if past else "", job.key.environment if job.key else ""
            found[job.id] = each._replace(changes=changes(old, new))
    return found


def news_of_test(case: Case, job: JobResult, results: Results) -> News | None:
    """Says whether one failed test in a job is newly broken, and in which run it first failed."""
    found = _news_of(replace(job, tests=[case]), results.past.get(job.id), results.as_past)
    if found and found.kind in ("new", "old") and found.last_good and found.first_bad:
        return found._replace(text=f"last good {run_name(found.last_good)}, first bad {run_name(found.first_bad)}")
    return found


def sections(results: Results, most: int) -> Iterator[Section]:
    """Yields the report's sections, such as "new failures" and "fixed". Each lists up to `most` jobs."""
    found = news(results)
    for kind, heading in HEADINGS.items():
        if jobs := [(job_id, each) for job_id, each in found.items() if each.kind == kind]:
            section = Section(f"{heading} ({len(jobs):,})", {}, max(len(jobs) - most, 0))
            for job_id, each in jobs[:most]:
                section.groups.setdefault(each.changes, []).append((job_id, each.text))
            yield section


def what_changed(changes: Sequence[str], quote: Quote, jobs: int = 1) -> str:
    """Puts changes of the environment into one line, such as `since the last good run: numpy 2.2.6 -> 2.4.6`.

    `jobs` is the number of jobs that the line applies to.
    """
    if not changes:
        return ""
    more = f", and {len(changes) - _MOST_CHANGES:,} more" if len(changes) > _MOST_CHANGES else ""
    whose = f" of these {jobs}" if jobs > 1 else ""
    return f"since the last good run{whose}: {', '.join(map(quote, changes[:_MOST_CHANGES]))}{more}"


def run_name(run: PastRun) -> str:
    day = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started))
    return f"{run.commit[:10]}{' with edits' * run.dirty} ({day})" if run.commit else day


def broken_tests(job: JobResult, past: Past | None) -> list[str]:
    """Returns the tests that fail now and did not fail in the job's last result."""
    return [name for name in job.failed_test_names if past and not _failures_of(name, past)]


def _failures_of(test: str, past: Past) -> int:
    """Counts how many times in a row this test has failed, going back from the job's latest stored result."""
    for number, each in enumerate(islice(reversed(past.results), past.failures)):
        # A failure that was stored without test names counts for every test.
        if each.failed_tests is not None and test not in each.failed_tests:
            return number
    return past.failures


def _news_of(job: JobResult, past: Past | None, now: PastRun) -> News | None:
    if not job.failed:
        if past and past.first_bad and job.status == "passed" and not job.reused:
            return News("fixed", f"failing since {run_name(past.first_bad)}", past.last_good, past.first_bad)
        return None
    if not past:
        return News("first", "it has not run before", None, now)
    good, bad = past.last_good, past.first_bad or now
    failures = min((_failures_of(name, past) for name in job.failed_test_names), default=past.failures)
    if failures < past.failures:
        good, bad = past.results[-failures - 1].run, past.results[-failures].run if failures else now
        text = f"it was failing already, and another test broke; last good {run_name(good)}, first bad {run_name(bad)}"
        return News("old" if failures else "new", text, good, bad)
    recent = past.results[-_RECENT_RUNS:]
    passes = [each.status == "passed" for each in recent] + [False]
    flips = sum(one != other for one, other in pairwise(passes)) + 2 * sum(each.flaky for each in recent)
    # A long row of failures is a breakage, however unsteady the job was before.
    if flips >= _MANY_FLIPS and past.failures < _MANY_FLIPS:
        failures = passes.count(False) + sum(each.flaky for each in recent)
        return News("flipping", f"it failed an attempt in {failures} of its last {len(passes)} runs", good, bad)
    span = f"last good {run_name(good)}, first bad" if good else "it has never passed; first bad"
    if not past.failures:
        return News("new", f"{span} {run_name(bad)}", good, bad)
    return News("old", f"{past.failures + 1:,} failures in a row; {span} {run_name(bad)}", good, bad)
