"""Judges a job by what it printed and wrote, beyond its exit status."""

import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tipc.plan.job import Metric, Rules
from tipc.text import strip_controls

# A longer line is searched in overlapping pieces, since a pattern such as `.*x` takes the square of its length.
LONGEST_LINE = 1 << 14
SHOWN_SUFFIX = ".shown"
_OVERLAP = 1024
_TIMESTAMP_TICK_NS = 20_000_000

Stamp = tuple[int, int] | None  # the latest change under a path, and a digest of all that is there


class Verdict(NamedTuple):
    metrics: dict[str, float | None]
    problems: list[str]


def stamps_before(paths: tuple[str, ...]) -> list[Stamp]:
    stamps = [_stamp(path) for path in paths]
    # File times advance in ticks, so a file rewritten within the tick of its last change would look untouched.
    if any(stamp and abs(time.time_ns() - stamp[0]) < _TIMESTAMP_TICK_NS for stamp in stamps):
        time.sleep(_TIMESTAMP_TICK_NS / 1e9)
    return stamps


def judge(rules: Rules, log: str, before: list[Stamp]) -> Verdict:
    """Also leaves a copy of the output where the step's `log` says, whole, so that two jobs cannot mix there."""
    verdict = _read_output(rules, log) if rules.metrics or rules.fail_on else Verdict({}, [])
    for path, earlier in zip(rules.creates, before, strict=False):
        if (stamp := _stamp(path)) is None:
            verdict.problems.append(f"creates: {path} does not exist")
        elif stamp == earlier:
            verdict.problems.append(f"creates: {path} is left over from an earlier run")
    if rules.show:  # it is printed a moment later, when the next job may have replaced it
        with suppress(OSError):
            shutil.copyfile(rules.show, log + SHOWN_SUFFIX)
    if rules.log:
        try:
            os.makedirs(os.path.dirname(rules.log) or ".", exist_ok=True)
            shutil.copyfile(log, rules.log)
        except OSError as error:
            verdict.problems.append(f"log: cannot write {rules.log}: {error.strerror or error}")
    return verdict


def _read_output(rules: Rules, log: str) -> Verdict:
    found: dict[str, str] = {}
    problems: list[str] = []
    patterns = list(rules.fail_on)
    for line in _lines(log):
        for metric in rules.metrics:
            for match in metric.pattern.finditer(line):
                found[metric.name] = next(filter(None, match.groups()), "")
        for pattern in patterns:
            if hit := pattern.search(line):
                excerpt = line[max(hit.start() - 80, 0) : hit.start() + 120].strip()
                problems.append(f"fail_on: {pattern.pattern!r} matched {excerpt!r}")
                patterns = [other for other in patterns if other is not pattern]
    metrics: dict[str, float | None] = {}
    for metric in rules.metrics:
        if metric.name in found:
            value = _number(found[metric.name])
            metrics[metric.name] = value if math.isfinite(value) else None
        if problem := _gate(metric, found.get(metric.name)):
            problems.append(f"{metric.name} {problem}")
    return Verdict(metrics, problems)


def _number(text: str) -> float:
    try:
        return float(text.rstrip("."))  # `[\d.]+` also takes the full stop of a sentence
    except ValueError:
        return math.nan


def _gate(metric: Metric, text: str | None) -> str | None:
    if metric.minimum is None and metric.maximum is None:
        return None
    if text is None:
        return f"was not found: no line matches {metric.pattern.pattern!r}"
    if math.isnan(value := _number(text)):
        return f"is {text[:40]!r}, which is not a number"
    if metric.minimum is not None and value < metric.minimum:
        return f"is {text}, below the minimum {metric.minimum}"
    if metric.maximum is not None and value > metric.maximum:
        return f"is {text}, above the maximum {metric.maximum}"
    return None


def _lines(log: str) -> Iterator[str]:
    """The output as plain lines, where a carriage return ends one too."""
    with open(log, encoding="utf-8", errors="replace") as stream:
        rest = ""
        while chunk := stream.read(LONGEST_LINE):
            whole, newline, rest = (rest + chunk).rpartition("\n")
            if newline:
                yield from strip_controls(whole).split("\n")
            if len(rest) > LONGEST_LINE:
                yield strip_controls(rest)
                rest = rest[-_OVERLAP:]
        if rest:
            yield strip_controls(rest)


def _stamp(path: str) -> Stamp:
    if not os.path.exists(path):
        return None
    inside = (os.path.join(folder, name) for folder, folders, files in os.walk(path) for name in folders + files)
    latest = digest = 0
    for entry, read in ((path, os.stat), (path, os.lstat), *((entry, os.lstat) for entry in inside)):
        try:
            status = read(entry)
        except OSError:  # removed meanwhile
            continue
        latest = max(latest, status.st_ctime_ns)
        digest += hash((entry, status.st_ino, status.st_size, status.st_mtime_ns))
    return latest, digest
