"""Writes the two plain-text reports: the one-screen summary at the end of a run, and the full `table` report."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import click

from tipc.analysis.stacks import stack_lines
from tipc.analysis.verdicts import slowdowns
from tipc.analysis.verdicts.news import HEADINGS, news, sections, what_changed
from tipc.errors import count
from tipc.model.results import JobResult, Results
from tipc.reports import bisect_commands
from tipc.reports.left_out import left_out_count, left_out_lines
from tipc.reports.metric_tables import aligned_table, metric_tables
from tipc.reports.outcomes import asides, begun_without_result, ending, step_table, tally, verdict
from tipc.text import one_line

if TYPE_CHECKING:
    from tipc.analysis.failures import Group

_SCREEN = 50  # The summary has at most this many lines.
_ALL = sys.maxsize
_VERDICT_COLOURS = {"passed": "green", "failed": "red"}


class _Detail(NamedTuple):
    """Sets how much a summary shows, such as how many failed jobs it lists and how many lines of their output."""

    items: int  # Each list shows this many items.
    output: int  # Each cause of failure shows this many lines of output.
    facts: int  # Each kind of finding gets this many sentences.
    causes: int = _SCREEN
    metrics: bool = False
    steps: bool = True


_FULL = _Detail(items=_ALL, output=8, facts=_ALL, causes=_ALL, metrics=True)
# The summary uses the first of these levels that fits the screen. The last one always fits.
_DETAILS = (
    _Detail(items=_SCREEN, output=8, facts=_SCREEN, metrics=True),
    _Detail(items=5, output=4, facts=4, metrics=True),
    _Detail(items=_SCREEN, output=8, facts=_SCREEN),
    _Detail(items=5, output=4, facts=4),
    _Detail(items=5, output=4, facts=4, steps=False),
    _Detail(items=1, output=3, facts=4, steps=False),
    _Detail(items=0, output=2, facts=2, steps=False),
    *(_Detail(items=0, output=1, facts=2, causes=causes, steps=False) for causes in range(10, 0, -1)),
)


def summary(results: Results, colour: bool = False) -> str:
    parts = _Parts(results, most_metric_rows=_SCREEN)
    for detail in _DETAILS:
        if (text := parts.text(detail)).count("\n") <= _SCREEN:
            break
    return text if colour else click.unstyle(text)


def table_report(results: Results, colour: bool = False) -> str:
    text = _Parts(results, most_metric_rows=_ALL).text(_FULL)
    return text if colour else click.unstyle(text)


class _Parts:
    """Holds the parts of a summary, so that shorter versions can be tried without analysing the run again."""

    def __init__(self, results: Results, most_metric_rows: int) -> None:
        self._results, self._news = results, news(results)
        self._groups: list[Group] = []
        self._overall: list[str] = []
        if results.failed:
            from tipc.analysis.failures import analyse

            groups, overall = analyse(results)
            # The new causes come first, so that they are the last to be cut.
            self._groups = sorted(groups, key=lambda group: not any(map(self._is_new, group.jobs)))
            self._overall = [f"Whatever the error, {finding.sentence(_value)}" for finding in overall]
        told = {job.id for group in self._groups for job in (*group.jobs, *group.followers)}
        self._asides = asides(results, folded=told)
        untold = self._news.keys() - told
        self._other_news = replace(results, jobs=[job for job in results.jobs if job.id in untold])
        self._slowdowns = [
            "\n".join([f"  {group.sentence(_value)}", *_bisect(bisect_commands.for_slowdown(results, group))])
            for group in slowdowns(results)
        ]
        self._metrics, self._steps = _metrics(results, most_metric_rows), _steps(results)
        word = verdict(results)
        shown = click.style(word.upper(), _VERDICT_COLOURS.get(word, "yellow"), bold=True)
        self._verdict = f"{shown}: {tally(results)}"

    def text(self, detail: _Detail) -> str:
        """Joins the parts into one text. The verdict comes last, where the reader of a terminal or CI log looks."""
        results, is_full = self._results, detail is _FULL
        above: list[tuple[str, ...]] = []
        blocks = [
            self._metrics if detail.metrics else [],
            *(list(self._cause(group, detail, above)) for group in self._groups[: detail.causes]),
            _other_causes(self._groups[detail.causes :]),
            self._overall[: detail.facts],
            self._worse(min(detail.facts, 10) if detail is not _FULL else _ALL),
            list(self._remarks(detail)),
            list(_news(results if is_full else self._other_news, detail.items)),
            _left_out(results, detail.items),
            self._steps if detail.steps else [],
            [*self._the_rest(detail), self._verdict],
        ]
        return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"

    def _is_new(self, job: JobResult) -> bool:
        return job.id in self._news and self._news[job.id].kind == "new"

    def _cause(self, group: "Group", detail: _Detail, above: list[tuple[str, ...]]) -> Iterator[str]:
        yield _title(group)
        yield from (f"  {finding.sentence(_value)}" for finding in group.findings[: detail.facts])
        if detail is not _FULL:  # The full report lists each job's history further down.
            yield from self._history(group.jobs, detail.facts, above)
        if group.followers:
            yield f"  {group.consequences()}"
        if (lines := group.last_lines(detail.output)) != [group.error]:  # The title already shows the error.
            yield from (f"  {click.style('|', dim=True)} {one_line(line.expandtabs())}".rstrip() for line in lines)
        stacks = group.jobs[0].stacks
        yield from (f"  {one_line(line)}" for line in stack_lines(stacks, _ALL if detail is _FULL else detail.output))
        bisect = _bisect(bisect_commands.for_failures(self._results, group.jobs, self._news))
        if detail is _FULL:
            yield from _jobs(self._results, [*group.jobs, *group.followers], _ALL) + bisect
            return
        first = group.jobs[0]
        yield from [_job(first)] * bool(detail.items)
        yield from (*_log_and_rerun(self._results, first), *bisect)
        if detail.items > 1:
            yield from _cut(list(map(_job, group.jobs[1 : detail.items])), len(group.jobs) - 1)

    def _history(self, jobs: Sequence[JobResult], most: int, above: list[tuple[str, ...]]) -> Iterator[str]:
        """Yields lines that say when these jobs began to fail, and what changed in their environment.

        An example is "new failures (3): last good ...", followed by "numpy 2.2.6 -> 2.4.6".
        """
        found = (self._news[job.id] for job in jobs if job.id in self._news)
        pasts = Counter((each.kind, each.text, each.changes) for each in found)
        ranked = sorted(pasts.most_common(), key=lambda past: list(HEADINGS).index(past[0][0]))
        for (kind, text, changes), number in ranked[:most]:
            yield f"  {click.style(f'{HEADINGS[kind]} ({number:,})', bold=True)}: {text}"
            if changes:
                # `above` holds the changes that the summary has already shown.
                said = ["the same changes as above"] if above[-1:] == [changes] else changes
                yield f"    {what_changed(said, _value, number)}"
                above.append(changes)

    def _worse(self, most: int) -> list[str]:
        lines = _cut(self._slowdowns[:most], len(self._slowdowns))
        return [click.style("metrics that got worse", "yellow"), *lines] if lines else []

    def _remarks(self, detail: _Detail) -> Iterator[str]:
        shown = self._asides[: max(detail.items, 6)]
        for heading, jobs in shown:
            yield click.style(heading, "yellow")
            yield from _jobs(self._results, jobs, detail.items) if detail.items else ()
        if hidden := len(self._asides) - len(shown):
            yield f"and {count(hidden, 'other remark')}"
        if self._results.running:
            yield f"  begun: {begun_without_result(self._results)}"

    def _the_rest(self, detail: _Detail) -> Iterator[str]:
        if detail is not _FULL and (self._groups or detail is not _DETAILS[0]):
            what = "every job" if detail.metrics or not self._metrics else "every job and the metrics"
            yield f"For {what}: {one_line(shlex.join(['tipc', 'report', *map(str, self._results.folders)]))}"


def _title(group: "Group") -> str:
    return click.style(group.title(one_line), "red", bold=True)


def _other_causes(groups: Sequence["Group"]) -> list[str]:
    lines = [f"  {_title(group)}" for group in groups[:5]]
    return [f"{count(len(groups), 'more cause')}:", *_cut(lines, len(groups))] if groups else []


def _steps(results: Results) -> list[str]:
    heading, rows = step_table(results)
    return [aligned_table(heading, rows, 1)] if rows else []


def _left_out(results: Results, most: int) -> list[str]:
    """Returns a heading and up to `most` lines on the matrices that did not run."""
    lines = [f"  {line}" for line in left_out_lines(results, one_line)]
    return [click.style(left_out_count(results), "yellow"), *_cut(lines[:most], len(lines))] if lines and most else []


def _news(results: Results, most: int) -> Iterator[str]:
    for heading, groups, more in sections(results, most):
        yield click.style(heading, bold=True)
        for changes, jobs in groups.items():
            yield from (f"  {one_line(job_id)}: {text}" for job_id, text in jobs)
            yield from [f"    {what_changed(changes, _value, len(jobs))}"] * bool(changes)
        yield from [f"  and {more:,} more"] * bool(more and most)


def _metrics(results: Results, most_rows: int) -> list[str]:
    tables, note = metric_tables(results, most_rows)
    texts = [
        aligned_table(list(map(one_line, heading)), [list(map(one_line, row)) for row in rows], names)
        for heading, rows, names in tables
    ]
    return ["\n\n".join(filter(None, [*texts, note]))] if texts or note else []


def _jobs(results: Results, jobs: Sequence[JobResult], most: int) -> list[str]:
    lines = ["\n".join([_job(job), *_log_and_rerun(results, job)]) for job in jobs[:most]]
    return _cut(lines, len(jobs))


def _job(job: JobResult) -> str:
    return f"  {click.style(one_line(job.id), bold=True)}: {one_line(ending(job))}"


def _log_and_rerun(results: Results, job: JobResult) -> Iterator[str]:
    for label, text in (("log:  ", results.log_path(job)), ("rerun:", job.rerun)):
        if text:
            yield f"    {click.style(label, dim=True)} {one_line(text)}"


def _bisect(command: str) -> list[str]:
    return [f"    {click.style('bisect:', dim=True)} {one_line(command)}"] if command else []


def _cut(lines: list[str], total: int) -> list[str]:
    return lines + [f"  and {total - len(lines):,} more"] * (total > len(lines))


def _value(text: str) -> str:
    return click.style(one_line(text), "cyan")
