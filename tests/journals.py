"""Results made up in memory, for the report tests that need more jobs, or odder ones, than are worth running."""

import json
from itertools import product
from pathlib import Path

from tipc.model.results import JobResult, Results
from tipc.store.result_lines import finished_line

AWKWARD = (
    "</script><img src=x onerror='document.title=1'> <!-- ]]> ``` `a` | @someone #1 $title [[ATTACHMENT|/x]] "
    "\x1b[31m\x00\x07\r\n\u202e\ud800\uffff é"
)


def job(status="passed", params=None, step="train", source="m.toml", **facts):
    params = params or {}
    labels = [f"{axis}={value}" for axis, value in params.items()]
    defaults = {
        "id": ":".join([source.removesuffix(".toml"), step, *labels]),
        "command": "python train.py",
        "attempts": int(status not in ("blocked", "cancelled", "skipped")),
        "reason": "exit status 1" if status == "failed" else "",
    }
    return JobResult(status=status, params=params, step=step, source=source, **defaults | facts)


def combinations(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def jobs_failing_where(fails, rows, **facts):
    """`fails` gives the error of a combination, or nothing if it passes."""
    return [
        job("failed", row, tail=str(error), **facts) if (error := fails(row)) else job("passed", row, **facts)
        for row in rows
    ]


def results(jobs, **facts):
    return Results(folder=Path("run"), jobs=jobs, **{"total": len(jobs)} | facts)


def write_run(project, folder, jobs, **header):
    first = {"format": 1, "event": "run_started", "time": 1000.0, "sources": ["m.toml"], "total": len(jobs), **header}
    project.write(f"{folder}/results.jsonl", "\n".join([json.dumps(first), *map(finished_line, jobs), ""]).encode())


def awkward_jobs():
    """Failures, and every other kind of job that a report names, with awkward text wherever a user can put any."""
    facts = dict.fromkeys(("step", "source", "command", "tail", "rerun", "log", "node", "cwd"), AWKWARD)
    facts |= {"metrics": {AWKWARD: 1.0, "loss": None}, "gpus": (AWKWARD,), "started": 1000.0, "seconds": 1.0}
    return [
        job("failed", {"x": AWKWARD}, reason=AWKWARD, **facts),
        job("failed", {"x": AWKWARD * 2}, **facts),
        job("failed", {"x": AWKWARD * 3}, allow_failure=True, reason=AWKWARD, **facts),
        job("passed", {"x": ""}, attempts=2, **facts),
    ]
