"""Writes the outcome of a bisection as text or JSON."""

import json

from tipc.errors import count
from tipc.model.bisection import Bisection
from tipc.text import one_line

_MOST_SHOWN = 30


def as_text(found: Bisection) -> str:
    lines = []
    for commit in found.candidates[:_MOST_SHOWN]:
        lines.append(f"{commit.hash} {commit.subject} ({commit.author})")
        lines += [f"  skipped: {found.skipped[commit.hash]}"] if commit.hash in found.skipped else []
    if hidden := found.candidates[_MOST_SHOWN:]:
        lines.append(f"and {len(hidden):,} more; `--format json` has them all")
    lines.append(f"  {found.evidence}" if found.candidates else found.evidence)
    if found.first_bad:
        answer = f"the first bad commit is {found.first_bad[:10]}"
    elif found.candidates:
        span = f"{found.last_good[:10]}..{found.candidates[-1].hash[:10]}"
        answer = f"the first bad commit is one of the {len(found.candidates):,} in {span}, since some had to be skipped"
    else:
        answer = "no commit can be blamed"
    return "\n".join(map(one_line, [*lines, "", f"{answer} ({count(found.runs, 'run')} of {found.id})"])) + "\n"


def as_json(found: Bisection) -> str:
    record = found._asdict() | {"candidates": [commit._asdict() for commit in found.candidates]}
    return json.dumps({"format": 1, "first_bad": found.first_bad, **record}, indent=2) + "\n"
