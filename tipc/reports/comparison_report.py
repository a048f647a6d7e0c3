"""Writes a comparison of two runs as text, Markdown or JSON."""

import json
from collections.abc import Iterator, Sequence

import click

from tipc.errors import count, listing
from tipc.reports.comparison import KINDS, Change
from tipc.reports.findings import Quote
from tipc.reports.markup import code, document
from tipc.reports.noise import FEWEST
from tipc.text import one_line

Unjudged = Sequence[tuple[str, str]]  # each job and metric that has too little history
_MOST = 60  # of each kind
_THE_REST = "`--format json` has them all"


def as_text(changes: Sequence[Change], gaps: Sequence[str], unjudged: Unjudged, colour: bool) -> str:
    blocks = []
    for heading, found in _sections(changes):
        title = click.style(heading, "red" if any(change.regression for change in found) else None, bold=True)
        blocks.append("\n  ".join([title, *_lines(found, one_line)]))
    text = "\n\n".join([*blocks, _verdict(changes, gaps, unjudged, one_line)]) + "\n"
    return text if colour else click.unstyle(text)


def as_markdown(changes: Sequence[Change], gaps: Sequence[str], unjudged: Unjudged) -> str:
    blocks = [f"## tipc: {_verdict(changes, gaps, unjudged, code)}"]
    blocks += ["\n- ".join([f"### {heading}\n", *_lines(found, code)]) for heading, found in _sections(changes)]
    return document(blocks, f"Some parts were left out to fit GitHub's size limit; {_THE_REST}.")


def as_json(changes: Sequence[Change], gaps: Sequence[str], unjudged: Unjudged) -> str:
    records: dict[str, list[dict[str, object]]] = {kind: [] for kind in KINDS}
    for change in changes:
        facts = {name: getattr(change, name) for name in ("id", "metric", "base", "new", "error", "regression", "note")}
        records[change.kind].append(facts)
    records["too_little_history"] = [{"id": job_id, "metric": metric} for job_id, metric in unjudged]
    regressions = sum(change.regression for change in changes)
    return (
        json.dumps({"format": 1, "regressions": regressions, "gaps": gaps, **records}, indent=2, allow_nan=False) + "\n"
    )


def _verdict(changes: Sequence[Change], gaps: Sequence[str], unjudged: Unjudged, quote: Quote) -> str:
    regressions = sum(change.regression for change in changes)
    text = count(regressions, "regression") if regressions else "no regressions"
    if gaps:
        text = f"unfinished ({'; '.join(map(quote, gaps))}), with {count(regressions, 'regression')} so far"
    if unjudged:
        names, jobs = dict.fromkeys(metric for _, metric in unjudged), count(len(dict(unjudged)), "job")
        text += f"; too little history to judge {quote(listing(names))} in {jobs} (it takes {FEWEST} earlier passes)"
    return text


def _sections(changes: Sequence[Change]) -> Iterator[tuple[str, list[Change]]]:
    for kind, heading in KINDS.items():
        if found := [change for change in changes if change.kind == kind]:
            yield f"{heading} ({len(found):,})", sorted(found, key=lambda change: not change.regression)


def describe(change: Change, quote: Quote) -> str:
    """As in `accuracy 0.91 -> 0.88 (-3.3%)`."""
    before, after = ("absent" if value is None else value for value in (change.base, change.new))
    line = f"{quote(change.metric) + ' ' if change.metric else ''}{before} -> {after}"
    if not isinstance(before, str) and not isinstance(after, str) and before and change.kind != "incomparable":
        line += f" ({round((after - before) / abs(before) * 100, 2):+,}%)"
    line += f", {change.note}" if change.note else ""
    line += " (failure is allowed)" if change.allowed else ""
    return line + (f": {quote(change.error)}" if change.error else "")


def _lines(changes: Sequence[Change], quote: Quote) -> Iterator[str]:
    for change in changes[:_MOST]:
        yield f"{quote(change.id)}: {describe(change, quote)}"
    if len(changes) > _MOST:
        yield f"and {len(changes) - _MOST:,} more; {_THE_REST}"
