"""Applies a job's own checks, such as `metrics`, `creates` and `junit`. Checks against other jobs come later."""

import os
from collections.abc import Sequence
from dataclasses import replace

from tipc.errors import count, listing
from tipc.judging.evidence import UPDATE_ADVICE, Evidence, Verdict
from tipc.judging.files import Abandoned, Unusable, keep_copy
from tipc.model.repeats import compared_files, files_of_repeat
from tipc.model.rules import Rules
from tipc.stamps import content_digest, digest_of, record_of, stamp


def examine(evidence: Evidence, has_exited_well: bool, repeat: int) -> Verdict:
    """Checks what one run of a job's command printed and wrote. `repeat` counts from 1.

    Metrics are only read here. Their bounds are checked once all the repeats have run.
    """
    # Each check's module is imported only if a job uses it, to keep start-up fast.
    rules, verdict = evidence.rules, Verdict()
    evidence.earlier.refresh()
    try:
        verdict.compared = digest_of(map(stamp, compared_files(rules, evidence.folder, repeat)))
        if rules.metrics or rules.fail_on:
            from tipc.judging.metrics import read_metrics

            read_metrics(evidence, verdict)
        verdict.created = record_of(rules.creates, evidence.own_paths) if rules.creates else ""
        for path in rules.creates:
            if why := evidence.earlier.why_not_written(path):
                verdict.problems.append(f"creates: {path} {why}")
        if rules.stored and has_exited_well:
            # A pass that only updated the files must not be reused, so it gets a digest that no file has.
            digests = (content_digest(path, evidence.checkpoint) for path in rules.stored)
            verdict.stored = "updated" if evidence.to_update else " ".join(digests)
        if rules.agree and has_exited_well:
            _check_agreement(evidence, verdict, repeat)
            if repeat < rules.repeat and not verdict.problems:
                _keep_for_comparison(evidence, verdict, repeat)
        if rules.junit:
            _read_tests(evidence, verdict)
    except Abandoned:
        verdict.is_partial = True
    return verdict


def over_repeats(rules: Rules, repeats: Sequence[Verdict]) -> Verdict:
    """Combines the verdicts on a job's repeats into one, and checks each metric against its `min` and `max`."""
    last = repeats[-1]  # Only the last can have problems, since no repeat runs after a failed one.
    warnings = list(dict.fromkeys(text for each in repeats for text in each.warnings))
    verdict = replace(last, problems=list(last.problems), warnings=warnings, readings={}, samples={}, curves={})
    if rules.metrics:
        from tipc.judging.metrics import judge_metrics

        judge_metrics(rules.metrics, repeats, verdict)
    return verdict


def with_stored_values(evidence: Evidence, repeats: Sequence[Verdict], is_complete: bool, log: str) -> Verdict:
    """Gives a job's final verdict, once all its repeats have run.

    This can be slow, since it compares the job with its `golden` file and saves curves such as the loss.
    """
    from tipc.judging.curves import keep_curves
    from tipc.judging.golden import check_golden

    verdict = over_repeats(evidence.rules, repeats)
    try:
        if evidence.rules.golden and is_complete:
            check_golden(evidence.rules.golden, evidence, verdict)
    except Abandoned:
        verdict.is_partial = True
    keep_curves(verdict, log)
    return verdict


def tests_problem(verdict: Verdict) -> str:
    failed = [case.name for case in verdict.tests if case.status == "failed"]
    return f"{len(failed):,} of {count(len(verdict.tests), 'test')} failed: {listing(failed, 3)}" if failed else ""


def _check_agreement(evidence: Evidence, verdict: Verdict, repeat: int) -> None:
    from tipc.judging.agree import check_file
    from tipc.judging.agree.differences import File

    for entry in evidence.rules.agree:
        try:
            ours = File(entry.file, evidence.written(entry.file))
            if entry.stored and entry.stored in evidence.to_update and repeat == 1:
                keep_copy(ours.path, ours.name, evidence.candidate(entry.stored), evidence.checkpoint)
        except Unusable as error:
            verdict.problems.append(f"agree: {error}")
            continue
        if entry.stored is None:
            continue
        # Comparing the file with its own copy rejects one that is broken or holds a NaN.
        if entry.stored in evidence.to_update:
            new = File(evidence.candidate(entry.stored), f"the new {entry.stored}")
            check_file(entry, ours, new, evidence, verdict)
        elif not os.path.exists(entry.stored):
            verdict.problems.append(f"agree: for {ours.name}, {entry.stored} does not exist; {UPDATE_ADVICE}")
        else:
            check_file(entry, ours, File(entry.stored, entry.stored), evidence, verdict)


def _keep_for_comparison(evidence: Evidence, verdict: Verdict, repeat: int) -> None:
    rules = evidence.rules
    try:
        for path, copy in zip(rules.compared, files_of_repeat(rules, evidence.folder, repeat), strict=True):
            keep_copy(path, evidence.name(path), copy, evidence.checkpoint)
    except Unusable as error:
        verdict.problems.append(f"agree: {error}")


def _read_tests(evidence: Evidence, verdict: Verdict) -> None:
    from tipc.judging.junit import merged, read_tests

    reports = []
    for path in evidence.rules.junit:
        try:
            reports.append(read_tests(path, evidence.written(path), evidence.mask, evidence.checkpoint))
        except Unusable as error:
            verdict.problems.append(f"junit: {error}")
    verdict.tests = merged(case for report in reports for case in report.cases)
    has_run = any(case.status != "skipped" for case in verdict.tests)
    if reports and not (has_run or any(report.has_run_a_skipped_test for report in reports)):
        why = next((f" ({case.name}: {case.message})" for case in verdict.tests if case.message), "")
        verdict.problems.append(f"junit: every test was skipped{why}")
