"""Writes the Markdown report, for a pull request or a GitHub job summary."""

from collections.abc import Iterator, Sequence

from tipc.analysis.failures import Group, abridged, analyse
from tipc.analysis.stacks import full_stacks, stack_lines
from tipc.analysis.verdicts import slowdowns
from tipc.analysis.verdicts.news import news, sections, what_changed
from tipc.errors import count
from tipc.model.results import JobResult, Results
from tipc.reports import bisect_commands
from tipc.reports.left_out import left_out_count, left_out_lines
from tipc.reports.markup import block, cell, code, document
from tipc.reports.metric_tables import aligned_table, metric_tables
from tipc.reports.outcomes import asides, ending, step_table, tally, verdict

_ALL_UP_TO = 60  # With more failures than this, each group lists only a few.
_FEW, _MOST_GROUPS, _MOST_ASIDES, _LINES = 5, 20, 10, 12
_STACK_LINES = 150
_MARKS = {"passed": "✅", "failed": "❌"}
_THE_REST = "`tipc report --format html` has them all."


def markdown(results: Results) -> str:
    return document(_blocks(results), f"Some parts were left out to fit GitHub's size limit. {_THE_REST}")


def _blocks(results: Results) -> Iterator[str]:
    word = verdict(results)
    yield f"## {_MARKS.get(word, '⚠️')} tipc: {word}"
    yield tally(results, code) + (f", in mode {code(results.mode)}" if results.mode else "")
    heading, rows = step_table(results)
    if rows:
        cells = [[cell(step), *numbers] for step, *numbers in rows]
        yield aligned_table(heading, cells, 1, "pipe")
    groups, overall = analyse(results)
    folded = {job.id for group in groups for job in group.followers}
    yield "\n".join(line for text, jobs in asides(results, code, folded) for line in _aside(text, jobs))
    if results.left_out:
        yield "\n".join([f"**{left_out_count(results)}**\n", *(f"- {line}" for line in left_out_lines(results, code))])
    if worse := slowdowns(results):
        commands = ((group, bisect_commands.for_slowdown(results, group)) for group in worse[:_MOST_ASIDES])
        lines = [f"- {group.sentence(code)}" + (text and f"\n  - {code(text)}") for group, text in commands]
        lines += [f"- and {len(worse) - len(lines):,} more"] * (len(worse) > len(lines))
        yield "\n".join(["**metrics that got worse**\n", *lines])
    yield from _news(results)
    yield from (f"Whatever the error, {finding.sentence(code)}." for finding in overall)
    shown, each, hidden = abridged(groups, _ALL_UP_TO, _MOST_GROUPS, _FEW)
    stories = news(results)
    for group in shown:
        yield from _group(results, group, each)
        if command := bisect_commands.for_failures(results, group.jobs, stories):
            yield f"To find the commit: {code(command)}"
    if hidden:
        yield f"Not shown: {hidden}. {_THE_REST}"
    yield from _metrics(results)


def _news(results: Results) -> Iterator[str]:
    for title, groups, more in sections(results, _MOST_ASIDES):
        lines = [f"**{title}**\n"]
        for changes, jobs in groups.items():
            lines += [f"- {code(job_id)}: {text}" for job_id, text in jobs]
            lines += [f"  - {what_changed(changes, code, len(jobs))}"] * bool(changes)
        yield "\n".join(lines + [f"- and {more:,} more"] * bool(more))


def _metrics(results: Results) -> Iterator[str]:
    tables, note = metric_tables(results)
    for number, (heading, rows, names) in enumerate(tables):
        cells = [[*(text and cell(text) for text in row[:names]), *row[names:]] for row in rows]
        table = aligned_table(list(map(cell, heading)), cells, names, "pipe")
        yield table if number else f"### Metrics\n\n{table}"
    yield note


def _aside(text: str, jobs: Sequence[JobResult]) -> Iterator[str]:
    yield f"- {text}"
    yield from (f"  - {code(job.id)}: {code(ending(job))}" for job in jobs[:_MOST_ASIDES])
    if len(jobs) > _MOST_ASIDES:
        yield f"  - and {len(jobs) - _MOST_ASIDES:,} more"


def _group(results: Results, group: Group, most: int) -> Iterator[str]:
    sentences = [*(finding.sentence(code) for finding in group.findings), group.consequences()]
    findings = "\n".join(f"- {sentence}" for sentence in sentences if sentence)
    output = block(lines) if (lines := group.last_lines(_LINES)) else ""
    yield "\n\n".join(filter(None, [f"### {group.title(code)}", findings, output]))
    if stacks := group.jobs[0].stacks:
        yield block(stack_lines(stacks, _LINES))
        full = block(full_stacks(stacks).split("\n")[:_STACK_LINES])
        yield f"<details><summary>Stacks</summary>\n\n{full}\n\n</details>"
    lines = []
    for job in group.jobs[:most]:
        lines.append(f"{job.id}: {ending(job)}")
        lines += [
            f"  {name} {text}" for name, text in (("log:  ", results.log_path(job)), ("rerun:", job.rerun)) if text
        ]
    title = count(len(group.jobs), "job") if len(group.jobs) <= most else f"{most} of the {len(group.jobs):,} jobs"
    yield f"<details><summary>{title}</summary>\n\n{block(lines)}\n\n</details>"
