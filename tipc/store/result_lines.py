"""Converts a job's result to a `finished` line of the journal, and back."""

import json
from collections.abc import Collection, Sequence
from dataclasses import fields
from sys import intern
from types import NoneType
from typing import Any, TypeVar, get_args

from tipc.model.job import Group, Target
from tipc.model.key import Key
from tipc.model.margin import is_margin
from tipc.model.results import Case, FailedAttempt, JobResult, Stack, Status, finite
from tipc.model.values import TypedFloat, with_params

Record = TypeVar("Record", Case, FailedAttempt, Key)
_FIELDS = [item.name for item in fields(JobResult) if item.name != "params"]
_RARE = frozenset(_FIELDS[_FIELDS.index("tolerances") :])  # A line has these fields only if they are set.
_STATUSES = get_args(Status)
_NUMBER = (int, TypedFloat)
# Types are compared exactly, since `isinstance` would take `False` for an int.
_TYPES: dict[str, Collection[type]] = {
    **dict.fromkeys(_FIELDS, (str, bool, list, dict, NoneType, *_NUMBER)),
    **dict.fromkeys(("id", "source", "step", "command", "cwd", "reason", "tail", "created"), (str,)),
    **dict.fromkeys(("log", "node", "rerun", "blocked_by", "reference", "reused_from"), (str, NoneType)),
    **dict.fromkeys(("params", "metrics", "better", "tolerances", "units", "resolutions", "samples", "key"), (dict,)),
    "curves": (dict,),
    **dict.fromkeys(("exit_code", "peak_memory", "peak_gpu_memory", "started", "time_limit"), (*_NUMBER, NoneType)),
    **dict.fromkeys(("attempts", "position"), (int,)),
    "seconds": _NUMBER,
}
decode = json.JSONDecoder(parse_float=TypedFloat, parse_constant=lambda _: None).decode


def finished_line(job: JobResult, follows: Sequence[Target] = ()) -> str:
    record = {name: value for name in _FIELDS if (value := getattr(job, name)) or name not in _RARE}
    # The json module would write named tuples as lists.
    for name in record.keys() & {"tests", "earlier_attempts", "stacks"}:
        record[name] = [each._asdict() for each in record[name]]
    if job.key:
        record["key"] = job.key._asdict()
    return with_params(json.dumps({"event": "finished", **record, "flaky": job.flaky, "follows": follows}), job.params)


def follows_of(record: dict[str, Any]) -> tuple[Target, ...] | None:
    if "follows" not in record:
        return None
    targets = record["follows"]
    return tuple([each if isinstance(each, str) else Group(*each) for each in targets]) if targets else ()


def result_of(record: dict[str, Any]) -> JobResult:
    """Builds a result from a record, checking its types so that no report trips over an edited journal."""
    result = JobResult(
        id=record["id"],
        step=record["step"],
        params=record["params"],
        command=record["command"],
        status=record["status"],
    )
    for name, value in record.items():
        if name in _TYPES:
            if type(value) not in _TYPES[name]:
                raise ValueError(f"{name} has the wrong type")
            setattr(result, name, value)
    if result.status not in _STATUSES:
        raise ValueError(f"unknown status {result.status!r}")
    # Thousands of jobs have the same text in these fields, so one copy of it saves much memory.
    result.source, result.step, result.status = intern(result.source), intern(result.step), intern(result.status)  # type: ignore[assignment]
    if "gpus" in record or "warnings" in record:
        result.gpus, result.warnings = tuple(map(str, result.gpus)), tuple(map(str, result.warnings))
    if result.metrics or result.samples:
        result.metrics = {name: finite(value) for name, value in result.metrics.items()}
        result.samples = {name: list(map(finite, values)) for name, values in result.samples.items()}
    if not all(type(each) in _NUMBER and each >= 0 for each in result.resolutions.values()):
        raise ValueError("a resolution cannot be read")
    if "agreed" in record:
        result.agreed = tuple(map(str, result.agreed))
    if "key" in record:
        result.key = _entry(Key, record["key"])
    if "tests" in record:
        result.tests = tuple(_entry(Case, each) for each in record["tests"])
    if "earlier_attempts" in record:
        result.earlier_attempts = tuple(_entry(FailedAttempt, each) for each in record["earlier_attempts"])
    if "stacks" in record:
        result.stacks = tuple(Stack(tuple(map(str, each["processes"])), str(each["text"])) for each in record["stacks"])
    if result.tolerances and not all(map(is_margin, result.tolerances.values())):
        raise ValueError("a tolerance cannot be read")
    return result


def _entry(kind: type[Record], written: dict[str, Any]) -> Record:
    known = {name: value for name, value in written.items() if name in kind._fields}
    for name, value in known.items():
        if not isinstance(value, kind.__annotations__[name]):
            raise ValueError(f"{name} has the wrong type")
    return kind(**known)
