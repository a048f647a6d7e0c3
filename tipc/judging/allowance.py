"""Checks `allow_failure = { error = PATTERN }`, which allows a failure only if every error matches the pattern."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tipc.judging.evidence import Evidence, Verdict
from tipc.judging.files import Abandoned, Unusable
from tipc.judging.junit import read_tests
from tipc.judging.numbers import PatternTooSlow, matches
from tipc.judging.output import log_pieces


class Ending(NamedTuple):
    """Describes how a job's command ended: its exit code, its last output, and why it failed."""

    reason: str  # It is empty if the command succeeded.
    exit_code: int | None  # It is `None` after a time-out.
    output: str  # These are the last lines, with secrets not yet masked.


def unknown_problem(pattern: str, problems: Iterable[str]) -> str:
    try:
        return next((problem for problem in problems if not matches(pattern, problem)), "")
    except PatternTooSlow as error:
        return str(error)


def unknown_error(pattern: str, ending: Ending, last: Verdict, whole: Verdict, evidence: Evidence | None) -> str:
    """Returns the job's first error that does not match the `allow_failure` pattern, or "" if every error matches.

    If the job has `repeat`, `last` is the verdict on its final repeat, and `whole` is the verdict on the whole job.
    """
    has_failed_tests = any(case.status == "failed" for case in last.tests)
    problems = [problem for problem in whole.problems if not problem.startswith("fail_on:")]
    # A command that broke off is not also blamed for missing files or metrics.
    if ending.reason and not has_failed_tests:
        problems = whole.problems[len(last.problems) :]
    try:
        if whole.is_partial:
            raise Abandoned
        if ending.reason and not _is_explained(pattern, ending, has_failed_tests):
            return ending.reason
        if evidence and (found := _unknown_test(pattern, evidence) or _unknown_line(pattern, evidence)):
            return found
    except Abandoned:
        return "the run was stopped before its output had been checked"
    except (PatternTooSlow, OSError) as error:
        return str(error)
    return unknown_problem(pattern, problems)


def _is_explained(pattern: str, ending: Ending, has_failed_tests: bool) -> bool:
    code = ending.exit_code
    if matches(pattern, ending.reason):
        return True
    # After a time-out or a signal, the last line explains nothing. Only a program that aborts says why first.
    if code is None or (128 < code <= 128 + signal.SIGRTMAX and code != 128 + signal.SIGABRT):
        return False
    if has_failed_tests and code < 126:  # The status is a test runner's, and its tests are matched one by one.
        return True
    before, _, line = ending.output.rpartition("\n")
    reaches_the_line = any(match.end() > len(before) + 1 for match in matches(pattern, ending.output))
    return reaches_the_line or bool(matches(pattern, line))


def _unknown_test(pattern: str, evidence: Evidence) -> str:
    """Returns the first test failure that `pattern` does not match, or "".

    The JUnit files are read again, because the job's result keeps only shortened messages.
    """
    for path in evidence.rules.junit:
        with suppress(Unusable):  # The verdict has that problem already.
            for name, message in read_tests(path, evidence.written(path), evidence.mask, evidence.checkpoint).errors:
                if not (matches(pattern, message) or matches(pattern, f"{name}: {message}")):
                    return evidence.mask(f"{name}: {message}")
    return ""


def _unknown_line(pattern: str, evidence: Evidence) -> str:
    """Returns the first log line that matches one of the step's `fail_on` patterns but not `pattern`, or ""."""
    # The log is read again, because the earlier check stopped at the first match of each `fail_on`.
    for piece in log_pieces(evidence.log, evidence.checkpoint) if evidence.rules.fail_on else ():
        if any(matches(each, piece.text) for each in evidence.rules.fail_on) and not matches(pattern, piece.text):
            return f"fail_on: {evidence.mask(piece.text).strip()}"
    return ""
