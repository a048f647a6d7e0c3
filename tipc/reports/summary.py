"""The summary that closes a run, which is also the `table` report."""

import os
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

import click

from tipc.errors import count
from tipc.model.results import JobResult, Results
from tipc.reports.columns import in_columns
from tipc.reports.left_out import left_out_count, left_out_lines
from tipc.reports.metric_tables import metric_tables
from tipc.reports.news import sections, what_changed
from tipc.reports.outcomes import asides, begun_without_result, ending, step_table, tally, verdict
from tipc.text import one_line

if TYPE_CHECKING:
    from tipc.reports.analysis import Group

_ALL_UP_TO = 60  # failures; beyond that, each group shows a few
_FEW, _MOST_GROUPS, _MOST_ASIDES, _MOST_NEWS, _LINES = 5, 12, 20, 10, 8
_VERDICT_COLOURS = {"passed": "green", "failed": "red"}


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def summary(results: Results, colour: bool = False) -> str:
    """The verdict comes last, where a terminal and a CI log leave the reader."""
    word = verdict(results)
    closing = f"{click.style(word.upper(), _VERDICT_COLOURS.get(word, 'yellow'), bold=True)}: {tally(results)}"
    blocks = [*_failures(results), *_asides(results), *_metrics(results), _news(results)]
    blocks += [_left_out(results), _table(results), closing]
    text = "\n\n".join(filter(None, blocks)) + "\n"
    return text if colour else click.unstyle(text)


def _table(results: Results) -> str:
    heading, rows = step_table(results)
    return in_columns(heading, rows, 1) if rows else ""


def _left_out(results: Results) -> str:
    lines = [f"  {line}" for line in left_out_lines(results, one_line)]
    return "\n".join([click.style(left_out_count(results), "yellow"), *lines]) if lines else ""


def _news(results: Results) -> str:
    lines = []
    for heading, groups, more in sections(results, _MOST_NEWS):
        lines.append(click.style(heading, bold=True))
        for changes, jobs in groups.items():
            lines += [f"  {one_line(job_id)}: {text}" for job_id, text in jobs]
            lines += [f"    {what_changed(changes, _value, len(jobs))}"] * bool(changes)
        lines += [f"  and {more:,} more"] * bool(more)
    return "\n".join(lines)


def _metrics(results: Results) -> Iterator[str]:
    tables, note = metric_tables(results)
    for heading, rows, names in tables:
        cells = [list(map(one_line, row)) for row in rows]
        yield in_columns(list(map(one_line, heading)), cells, names)
    yield note


def _failures(results: Results) -> Iterator[str]:
    if not results.failed:
        return
    from tipc.reports.analysis import abridged, analyse

    groups, overall = analyse(results)
    shown, each, hidden = abridged(groups, _ALL_UP_TO, _MOST_GROUPS, _FEW)
    for group in shown:
        yield "\n".join(_group(results, group, each))
    if hidden:
        others = f", with {count(len(groups) - len(shown), 'other error')} among them" if shown != groups else ""
        folders = one_line(shlex.join(map(str, results.folders)))
        yield f"Not shown: {hidden}{others}. For all: tipc report {folders} -o report.html"
    yield "\n".join(f"Whatever the error, {finding.sentence(_value)}" for finding in overall)


def _group(results: Results, group: "Group", most: int) -> Iterator[str]:
    yield click.style(group.title(one_line), "red", bold=True)
    for finding in group.findings:
        yield f"  {finding.sentence(_value)}"
    if lines := group.last_lines(_LINES):
        yield "" if len(group.jobs) == 1 else "\n  output of the first:"
        yield from (f"  {click.style('|', dim=True)} {one_line(line.expandtabs())}".rstrip() for line in lines)
    yield ""
    yield from _jobs(results, group.jobs, most)


def _asides(results: Results) -> Iterator[str]:
    lines: list[str] = []
    for heading, jobs in asides(results):
        lines += [click.style(heading, "yellow"), *_jobs(results, jobs, _MOST_ASIDES)]
    if results.running:
        lines.append(f"  begun: {begun_without_result(results)}")
    yield "\n".join(lines)


def _jobs(results: Results, jobs: Sequence[JobResult], most: int) -> Iterator[str]:
    for job in jobs[:most]:
        yield f"  {click.style(one_line(job.id), bold=True)}: {one_line(ending(job))}"
        for label, text in (("log:  ", results.log_path(job)), ("rerun:", job.rerun)):
            if text:
                yield f"    {click.style(label, dim=True)} {one_line(text)}"
    if len(jobs) > most:
        yield f"  and {len(jobs) - most:,} more"


def _value(text: str) -> str:
    return click.style(one_line(text), "cyan")
