"""Writes the whole report as one JSON object."""

import json
from collections import Counter
from dataclasses import fields

from tipc.analysis.failures import Group, analyse
from tipc.analysis.final_error import error_in
from tipc.analysis.findings import Clause, Finding
from tipc.analysis.verdicts.news import news
from tipc.model.results import JobResult, Results
from tipc.model.values import with_params
from tipc.reports.history_report import run_record
from tipc.reports.outcomes import verdict

_INTERNAL = ("key", "time_limit", "created", "compared", "stored", "position")
_FIELDS = [item.name for item in fields(JobResult) if item.name not in ("params", *_INTERNAL)]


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
        **{name: getattr(results, name) for name in ("mode", "sources", "started", "commit", "dirty", "interrupted")},
        "seconds": round(results.seconds, 3),
        **{name: getattr(results, name) for name in ("total", "unfinished", "running", "outdated", "gaps", "counts")},
        "partial": results.partial,
        "plan_size": results.plan_size or None,
        "left_out": results.left_out,
        "steps": steps,
        "tests": Counter(case.status for job in results.jobs for case in job.tests),
        "failures": list(map(_group, groups)),
        "findings": list(map(_finding, overall)),
        "news": [
            {"id": job_id, "kind": each.kind, "text": each.text, "changes": each.changes}
            | {"last_good": run_record(each.last_good), "first_bad": run_record(each.first_bad)}
            for job_id, each in news(results).items()
        ],
    }
    opening = json.dumps(head, indent=2, allow_nan=False).removesuffix("\n}")
    by_id = {job.id: job for job in results.jobs}
    jobs = ",".join(f"\n    {_job(results, job, by_id.get(job.reference or ''))}" for job in results.jobs)
    return f'{opening},\n  "jobs": [{jobs}\n  ]\n}}\n'


def _job(results: Results, job: JobResult, reference: JobResult | None) -> str:
    record = {name: getattr(job, name) for name in _FIELDS} | {"log": results.log_path(job), "flaky": job.flaky}
    record["reference_metrics"] = reference.metrics if reference else {}
    record["tests"] = [case._asdict() for case in job.tests]
    record["stacks"] = [stack._asdict() for stack in job.stacks]
    record["earlier_attempts"] = [
        {**each._asdict(), "error": error_in(each.reason, each.tail), "log": str(results.folder / each.log)}
        for each in job.earlier_attempts
    ]
    return with_params(json.dumps(record, allow_nan=False), job.params)


def _group(group: Group) -> dict[str, object]:
    return {
        "error": group.error,
        "tests": group.tests,
        "findings": list(map(_finding, group.findings)),
        "jobs": [job.id for job in group.jobs],
        "followers": [job.id for job in group.followers],
    }


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "text": finding.sentence(str),
        "step": finding.step,
        "tests": finding.tests,
        "values": _clause(finding.conditions),
        "alternatives": list(map(_clause, finding.alternatives)),
        **{name: getattr(finding, name) for name in ("failures", "matching_failures", "passes", "matching_passes")},
    }


def _clause(clause: Clause) -> dict[str, tuple[str, ...]]:
    return {condition.axis: condition.values for condition in clause}
