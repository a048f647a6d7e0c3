"""Writes a comparison of two runs as text, Markdown or JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import click

from tipc.analysis.failures import analyse
from tipc.analysis.findings import Quote
from tipc.analysis.verdicts.changes import KINDS, Change, Comparison
from tipc.analysis.verdicts.noise import FEWEST
from tipc.errors import count, listing
from tipc.model.results import JobResult, Results
from tipc.reports.history_report import run_record
from tipc.reports.markup import cell, code, document
from tipc.text import one_line

_MOST_ON_SCREEN, _MOST_IN_MARKDOWN = 8, 60  # A section with a regression shows this many lines.
_FEW = 3  # Any other section shows this many.
_THE_REST = "`--format json` has them all"


def as_text(found: Comparison, run: Results, why_incomplete: Sequence[str], colour: bool) -> str:
    blocks = [
        "\n  ".join([click.style(heading, "red" if is_bad else None, bold=True), *lines])
        for heading, is_bad, lines in _sections(found, run, one_line, _MOST_ON_SCREEN)
    ]
    text = "\n\n".join([*blocks, _verdict(found, why_incomplete, one_line)]) + "\n"
    return text if colour else click.unstyle(text)


def as_markdown(found: Comparison, run: Results, why_incomplete: Sequence[str], introduction: str = "") -> str:
    blocks = [f"## tipc: {_verdict(found, why_incomplete, code)}", introduction]
    for heading, _, lines in _sections(found, run, code, _MOST_IN_MARKDOWN):
        blocks.append("\n- ".join([f"### {heading}\n", *lines]))
    blocks.append(_table_of_rounds(found))
    return document(blocks, f"Some parts were left out to fit GitHub's size limit; {_THE_REST}.")


def as_json(found: Comparison, why_incomplete: Sequence[str]) -> str:
    records: dict[str, list[dict[str, object]]] = {kind: [] for kind in ("groups", *KINDS)}
    for group in found.groups_of("worse"):
        records["groups"].append(
            {name: getattr(group, name) for name in ("metric", "step", "values", "change")}
            | {"jobs": [job.id for job in group.jobs], "text": group.sentence(str)}
            | {"last_good": run_record(group.last_good), "first_bad": run_record(group.first_bad)}
        )
    for change in found.changes:
        names = ("id", "metric", "base", "new", "error", "regression", "note", "tests", "rounds", "interval")
        records[change.kind].append({name: getattr(change, name) for name in names})
    records["too_little_history"] = [{"id": job_id, "metric": metric} for job_id, metric in found.unjudged]
    head = {"format": 1, "regressions": sum(change.regression for change in found.changes), "gaps": why_incomplete}
    return json.dumps({**head, **records}, indent=2, allow_nan=False) + "\n"


def describe(change: Change, quote: Quote) -> str:
    """Describes a change, as in `accuracy 0.91 -> 0.88 (-3.3%)`."""
    line = f"{quote(change.metric) + ' ' if change.metric else ''}{change.figures()}"
    line += f", {change.note}" if change.note else ""
    line += ", which counts as a regression" if change.looks_worse and change.regression else ""
    line += " (failure is allowed)" if change.allowed else ""
    return line + (f": {quote(change.error)}" if change.error else "")


def _table_of_rounds(found: Comparison) -> str:
    """Returns a collapsed Markdown table of every metric that `tipc ab` measured, or "" if there is none."""
    rows = [
        f"| {cell(each.id)} | {cell(each.metric or '')} | {each.figures()} | {each.rounds} | {each.kind} |"
        for each in sorted(found.changes, key=lambda each: list(KINDS).index(each.kind))
        if each.rounds
    ]
    heading = ["| job | metric | change | rounds | verdict |", "| --- | --- | --- | --: | --- |"]
    table = "\n".join([*heading, *rows])
    return f"<details><summary>All {count(len(rows), 'metric')}</summary>\n\n{table}\n\n</details>" if rows else ""


def _verdict(found: Comparison, why_incomplete: Sequence[str], quote: Quote) -> str:
    regressions = sum(change.regression for change in found.changes)
    text = count(regressions, "regression") if regressions else "no regressions"
    if why_incomplete:
        text = f"unfinished ({'; '.join(map(quote, why_incomplete))}), with {count(regressions, 'regression')} so far"
    if undecided := sum(change.kind == "undecided" for change in found.changes):
        text += f"; {count(undecided, 'metric')} undecided, which more --rounds may settle"
    if unjudged := found.unjudged:
        names, jobs = dict.fromkeys(metric for _, metric in unjudged), count(len(dict(unjudged)), "job")
        text += f"; too little history to judge {quote(listing(names))} in {jobs} (it takes {FEWEST} earlier passes)"
    return text


def _sections(found: Comparison, run: Results, quote: Quote, most: int) -> Iterator[tuple[str, bool, list[str]]]:
    """Yields a section for each kind of change, such as "fixed", as `(heading, has_regression, lines)`."""
    for kind, heading in KINDS.items():
        changes = sorted((each for each in found.changes if each.kind == kind), key=lambda each: not each.regression)
        if not changes:
            continue
        if kind in ("worse", "better", "moved"):
            lines = [group.sentence(quote) for group in found.groups_of(kind)]
        elif kind == "newly_failing":
            lines = list(_causes(changes, run, quote))
        else:
            lines = [f"{quote(change.id)}: {describe(change, quote)}" for change in changes]
        limit = most if changes[0].regression else _FEW
        rest = [f"and {len(lines) - limit:,} more; {_THE_REST}"] if lines[limit:] else []
        yield f"{heading} ({len(changes):,})", changes[0].regression, lines[:limit] + rest


def _causes(changes: Sequence[Change], run: Results, quote: Quote) -> Iterator[str]:
    by_id = {change.id: change for change in changes}
    jobs = [_news_only(job, by_id.get(job.id)) for job in run.jobs if job.id in by_id or job.status == "passed"]
    for group in analyse(replace(run, jobs=jobs)).groups:
        first, notes = by_id[group.jobs[0].id], {by_id[job.id].note for job in group.jobs}
        if len(group.jobs) == 1:
            error = f"{listing(group.tests)}: {group.error}" if group.tests else group.error
            yield f"{quote(first.id)}: {describe(first._replace(error=error), quote)}"
        else:
            since = [first.note] if first.note and len(notes) == 1 else []
            yield "; ".join([group.title(quote), *(finding.sentence(quote) for finding in group.findings), *since])
    yield from (f"{quote(change.id)}: {describe(change, quote)}" for change in changes if change.allowed)


def _news_only(job: JobResult, change: Change | None) -> JobResult:
    """Returns the job's result without the tests that were already failing, so that only new failures are listed."""
    if not (change and change.tests):
        return job
    return replace(job, tests=[case for case in job.tests if case.status != "failed" or case.full_name in change.tests])
