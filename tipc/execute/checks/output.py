"""Searches a job's output for its metrics and for `fail_on`."""

import time
from collections.abc import Callable, Iterator

from tipc.execute.checks.numbers import matches, values_in
from tipc.model.rules import Rules
from tipc.text import strip_controls

# A longer line is searched in overlapping pieces, since a pattern such as `.*x` takes the square of its length.
LONGEST_LINE = 1 << 14
_OVERLAP = 1024
_SECONDS_AFTER_A_STOP = 1  # a stopped run still waits this long, so that a job that has ended gets its verdict


def read_output(rules: Rules, lines: Iterator[str], mask: Callable[[str], str]) -> tuple[dict[str, str], list[str]]:
    """The text of each metric's last value, and a problem for each `fail_on` that matched."""
    found: dict[str, str] = {}
    problems: list[str] = []
    unmatched = list(rules.fail_on)
    for line in lines:
        for metric in rules.metrics:
            if values := values_in(metric.pattern, line):
                found[metric.name] = values[-1]
        for pattern in unmatched:
            if hits := matches(pattern, line):
                start = len(mask(line[: hits[0].start()]))
                excerpt = mask(line)[max(start - 80, 0) : start + 120].strip()
                problems.append(f"fail_on: {pattern!r} matched {excerpt!r}")
                unmatched = [other for other in unmatched if other != pattern]
    return found, problems


def log_lines(log: str, is_abandoned: Callable[[], bool]) -> Iterator[str]:
    """The output as plain lines, where a carriage return ends one too."""
    patience = time.monotonic() + _SECONDS_AFTER_A_STOP
    with open(log, encoding="utf-8", errors="replace") as stream:
        rest = ""
        while chunk := stream.read(LONGEST_LINE):
            whole, newline, rest = (rest + chunk).rpartition("\n")
            for line in strip_controls(whole).split("\n") if newline else ():
                if time.monotonic() > patience and is_abandoned():
                    raise InterruptedError
                yield line
            if len(rest) > LONGEST_LINE:
                if time.monotonic() > patience and is_abandoned():
                    raise InterruptedError
                yield strip_controls(rest)
                rest = rest[-_OVERLAP:]
        if rest:
            yield strip_controls(rest)
