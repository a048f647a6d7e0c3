"""Applies the checks that need no other job. Each kind loads its code only where a job uses it."""

from collections.abc import Sequence
from dataclasses import replace

from tipc.errors import count, listing
from tipc.execute.checks.evidence import Evidence, Verdict
from tipc.execute.checks.files import Abandoned, Unusable, keep_copy
from tipc.model.repeats import compared_files, files_of_repeat
from tipc.model.rules import Rules
from tipc.stamps import content_digest, digest_of, record_of, stamp


def examine(evidence: Evidence, has_exited_well: bool, repeat: int) -> Verdict:
    """Of one run of the command, counted from 1. Its metrics are read, but not yet held to their bounds."""
    rules, verdict = evidence.rules, Verdict()
    evidence.earlier.refresh()
    try:
        verdict.compared = digest_of(map(stamp, compared_files(rules, evidence.folder, repeat)))
        if rules.metrics or rules.fail_on:
            from tipc.execute.checks.metrics import read_metrics

            read_metrics(evidence, verdict)
        verdict.created = record_of(rules.creates, evidence.own_paths) if rules.creates else ""
        for path in rules.creates:
            if why := evidence.earlier.why_not_written(path):
                verdict.problems.append(f"creates: {path} {why}")
        if rules.agree and has_exited_well:
            _check_agreement(evidence, verdict)
            if repeat < rules.repeat and not verdict.problems:
                _keep_for_comparison(evidence, verdict, repeat)
        if rules.junit:
            _read_tests(evidence, verdict)
    except Abandoned:
        verdict.is_partial = True
    return verdict


def over_repeats(rules: Rules, repeats: Sequence[Verdict]) -> Verdict:
    """Of a whole attempt. Only its last run can have had problems, since they end it."""
    last = repeats[-1]
    warnings = list(dict.fromkeys(text for each in repeats for text in each.warnings))
    verdict = replace(last, problems=list(last.problems), warnings=warnings, readings={}, samples={})
    if rules.metrics:
        from tipc.execute.checks.metrics import judge_metrics

        judge_metrics(rules.metrics, repeats, verdict)
    return verdict


def tests_problem(verdict: Verdict) -> str:
    failed = [case.name for case in verdict.tests if case.status == "failed"]
    return f"{len(failed):,} of {count(len(verdict.tests), 'test')} failed: {listing(failed, 3)}" if failed else ""


def _check_agreement(evidence: Evidence, verdict: Verdict) -> None:
    from tipc.execute.checks.agree import check_file
    from tipc.execute.checks.agree.differences import File

    verdict.stored = " ".join(content_digest(path, evidence.checkpoint) for path in evidence.rules.stored)
    for entry in evidence.rules.agree:
        try:
            ours = File(entry.file, evidence.written(entry.file))
        except Unusable as error:
            verdict.problems.append(f"agree: {error}")
            continue
        if entry.stored is not None:
            check_file(entry, ours, File(entry.stored, entry.stored), evidence, verdict)


def _keep_for_comparison(evidence: Evidence, verdict: Verdict, repeat: int) -> None:
    rules = evidence.rules
    try:
        for path, copy in zip(rules.compared, files_of_repeat(rules, evidence.folder, repeat), strict=True):
            keep_copy(path, evidence.name(path), copy, evidence.checkpoint)
    except Unusable as error:
        verdict.problems.append(f"agree: {error}")


def _read_tests(evidence: Evidence, verdict: Verdict) -> None:
    from tipc.execute.checks.junit import merged, read_tests

    reports = []
    for path in evidence.rules.junit:
        try:
            reports.append(read_tests(path, evidence.written(path), evidence.mask, evidence.checkpoint))
        except Unusable as error:
            verdict.problems.append(f"junit: {error}")
    verdict.tests = merged(case for report in reports for case in report.cases)
    has_run = any(case.status != "skipped" for case in verdict.tests)
    if reports and not (has_run or any(report.has_expected_failure for report in reports)):
        why = next((f" ({case.name}: {case.message})" for case in verdict.tests if case.message), "")
        verdict.problems.append(f"junit: every test was skipped{why}")
