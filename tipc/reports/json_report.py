"""The whole report as one JSON object."""

import json
from collections import Counter
from dataclasses import fields

from tipc.model.results import JobResult, Results
from tipc.model.values import with_params
from tipc.reports.analysis import analyse
from tipc.reports.findings import Clause, Finding
from tipc.reports.outcomes import verdict

_FIELDS = [item.name for item in fields(JobResult) if item.name not in ("params", "fingerprint", "created", "position")]


def json_report(results: Results) -> str:
    groups, overall = analyse(results)
    steps: dict[str, Counter[str]] = {job.step: Counter() for job in results.jobs}
    for job in results.jobs:
        steps[job.step][job.status] += 1
    head = {
        "format": 1,
        "ok": results.ok,
        "verdict": verdict(results),
        "folders": list(map(str, results.folders)),
        **{name: getattr(results, name) for name in ("mode", "sources", "started", "interrupted")},
        "seconds": round(results.seconds, 3),
        **{name: getattr(results, name) for name in ("total", "unfinished", "running", "outdated", "gaps", "counts")},
        "steps": steps,
        "failures": [
            {"error": error, "findings": list(map(_finding, findings)), "jobs": [job.id for job in jobs]}
            for error, jobs, findings in groups
        ],
        "findings": list(map(_finding, overall)),
    }
    opening = json.dumps(head, indent=2, allow_nan=False).removesuffix("\n}")
    jobs = ",".join(f"\n    {_job(results, job)}" for job in results.jobs)
    return f'{opening},\n  "jobs": [{jobs}\n  ]\n}}\n'


def _job(results: Results, job: JobResult) -> str:
    record = {name: getattr(job, name) for name in _FIELDS} | {"log": results.log_path(job), "flaky": job.flaky}
    return with_params(json.dumps(record, allow_nan=False), job.params)


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "text": finding.sentence(str),
        "step": finding.step,
        "values": _clause(finding.conditions),
        "alternatives": list(map(_clause, finding.alternatives)),
        **{name: getattr(finding, name) for name in ("failures", "matching_failures", "passes", "matching_passes")},
    }


def _clause(clause: Clause) -> dict[str, tuple[str, ...]]:
    return {condition.axis: condition.values for condition in clause}
