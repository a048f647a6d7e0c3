"""Applies all of a job's checks to one attempt."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from tipc.model.rules import Metric, Rules
from tipc.stamps import Stamp, digest_of, stamp


class Evidence(NamedTuple):
    """What the checks look at."""

    rules: Rules
    log: str
    before: Mapping[str, Stamp | None]  # the job's outputs as they were when it started
    own_paths: Collection[str]  # those that tipc writes itself
    mask: Callable[[str], str]
    is_abandoned: Callable[[], bool]  # the run was stopped, and nobody waits for the verdict


class Verdict(NamedTuple):
    metrics: dict[str, float | None]
    problems: list[str]  # these fail the job
    warnings: list[str]
    is_partial: bool = False  # the run was stopped before all the output had been read
    created: str = ""  # a digest of its outputs as it left them


def has_checks(rules: Rules) -> bool:
    return bool(rules.metrics or rules.fail_on or rules.creates)


def judge(evidence: Evidence) -> Verdict:
    verdict = Verdict({}, [], [])
    if evidence.rules.metrics or evidence.rules.fail_on:
        try:
            _judge_output(evidence, verdict)
        except InterruptedError:
            return verdict._replace(is_partial=True)
    stamps = [stamp(path, evidence.own_paths) for path in evidence.rules.creates]
    for path, found in zip(evidence.rules.creates, stamps, strict=True):
        if found is None:
            verdict.problems.append(f"creates: {path} does not exist")
        elif not found.shows_writing_since(earlier := evidence.before.get(path)):
            what = "is left over from an earlier run" if earlier else "holds only what tipc wrote"
            verdict.problems.append(f"creates: {path} {what}")
    return verdict._replace(created=digest_of(stamps))


def _judge_output(evidence: Evidence, verdict: Verdict) -> None:
    from tipc.execute.checks.numbers import PatternTooSlow, to_float
    from tipc.execute.checks.output import log_lines, read_output

    try:
        found, problems = read_output(evidence.rules, log_lines(evidence.log, evidence.is_abandoned), evidence.mask)
    except PatternTooSlow as error:
        verdict.problems.append(str(error))
        return
    except InterruptedError:
        raise
    except OSError as error:
        verdict.problems.append(f"cannot check its output, as its log cannot be read: {error.strerror}")
        return
    verdict.problems.extend(problems)
    for metric in evidence.rules.metrics:
        is_bounded = metric.min is not None or metric.max is not None
        if (text := found.get(metric.name)) is None:
            message = f"{metric.name} was not found: no line matches {metric.pattern!r}"
            (verdict.problems if is_bounded else verdict.warnings).append(message)
            continue
        value = to_float(text)
        verdict.metrics[metric.name] = value if math.isfinite(value) else None
        if is_bounded and (problem := _out_of_bounds(metric, text, value)):
            verdict.problems.append(f"{metric.name} {problem}")
        elif not math.isfinite(value):
            verdict.warnings.append(f"{metric.name} is {text[:40]!r}, which is not a number")


def _out_of_bounds(metric: Metric, text: str, value: float) -> str | None:
    if metric.min is not None and value < metric.min:
        return f"is {text}, below the minimum {metric.min}"
    if metric.max is not None and value > metric.max:
        return f"is {text}, above the maximum {metric.max}"
    return None if math.isfinite(value) else f"is {text[:40]!r}, which is not a number"
