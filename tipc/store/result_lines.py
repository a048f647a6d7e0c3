"""A job's result as a `finished` line of the journal, and back."""

import json
from collections.abc import Sequence
from dataclasses import fields
from itertools import compress
from operator import attrgetter
from types import NoneType
from typing import Any, TypeVar, get_args

from tipc.model.job import Group, Target
from tipc.model.margin import is_margin
from tipc.model.results import Case, FailedAttempt, JobResult, Status, finite
from tipc.model.values import TypedFloat, with_params

Record = TypeVar("Record", Case, FailedAttempt)
_FIELDS = [item.name for item in fields(JobResult)]
_OWN_NAMES = {name: name for name in _FIELDS}
_STATUSES = get_args(Status)
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "source", "step", "command", "reason", "tail"), str),
    **dict.fromkeys(("log", "node", "rerun", "reference", "reused_from"), (str, NoneType)),
    **dict.fromkeys(("params", "metrics", "better", "tolerances", "samples", "inputs"), dict),
    **dict.fromkeys(("attempts", "position"), int),
}
_typed_values = attrgetter(*_TYPES)
decode = json.JSONDecoder(parse_float=TypedFloat, parse_constant=lambda _: None).decode
_encode = json.JSONEncoder(check_circular=False).encode
_WRITTEN = [name for name in _FIELDS if name != "params"]
# Most jobs have none of these, so a line holds them only where they are set.
_ALWAYS, _OPTIONAL = _WRITTEN[: _WRITTEN.index("tolerances")], _WRITTEN[_WRITTEN.index("tolerances") :]
_EMPTY: dict[str, object] = {"event": "finished", **dict.fromkeys(_ALWAYS)}
_NEVER_LEFT_OUT = ("command", "exit_code", "peak_memory", "peak_gpu_memory", "follows")
_values_always, _values_optional = attrgetter(*_ALWAYS), attrgetter(*_OPTIONAL)


def short_line(result: JobResult, follows: Sequence[Target]) -> str:
    """As a `finished` line, but without the fields that have their defaults."""
    record = {name: value for name, value in _record(result, follows).items() if value or name in _NEVER_LEFT_OUT}
    return with_params(_encode(record), result.params)


def finished_line(result: JobResult, follows: Sequence[Target] = ()) -> str:
    return with_params(_encode(_record(result, follows)), result.params)


def _record(result: JobResult, follows: Sequence[Target]) -> dict[str, object]:
    record = _EMPTY.copy()  # with room for its fields, in their order
    record.update(zip(_ALWAYS, _values_always(result), strict=True))
    optional = _values_optional(result)
    record.update(compress(zip(_OPTIONAL, optional, strict=True), optional))
    record["flaky"], record["follows"] = result.flaky, follows
    for name in ("tests", "earlier_attempts"):
        if name in record:
            record[name] = [each._asdict() for each in getattr(result, name)]
    return record


def follows_of(record: dict[str, Any]) -> tuple[Target, ...] | None:
    if "follows" not in record:
        return None
    return tuple([target if isinstance(target, str) else Group(*target) for target in record["follows"]])


def result_of(record: dict[str, Any]) -> JobResult:
    """Checked here, so that no report trips over a journal that was edited."""
    # Python matches the class's own names to its arguments several times as fast as equal ones from a file.
    result = JobResult(**{_OWN_NAMES[name]: value for name, value in record.items() if name in _OWN_NAMES})
    fits = list(map(isinstance, _typed_values(result), _TYPES.values()))
    if not all(fits):
        raise ValueError(f"{list(_TYPES)[fits.index(False)]} has the wrong type")
    if result.status not in _STATUSES:
        raise ValueError(f"unknown status {result.status!r}")
    result.gpus, result.warnings = tuple(map(str, result.gpus)), tuple(map(str, result.warnings))
    if result.metrics or result.samples:
        result.metrics = {name: finite(value) for name, value in result.metrics.items()}
        result.samples = {name: list(map(finite, values)) for name, values in result.samples.items()}
    if "agreed" in record:
        result.agreed = tuple(map(str, result.agreed))
    if "tests" in record:
        result.tests = tuple(_entry(Case, each) for each in record["tests"])
    if "earlier_attempts" in record:
        result.earlier_attempts = tuple(_entry(FailedAttempt, each) for each in record["earlier_attempts"])
    if result.tolerances and not all(map(is_margin, result.tolerances.values())):
        raise ValueError("a tolerance cannot be read")
    return result


def _entry(kind: type[Record], written: dict[str, Any]) -> Record:
    known = {name: value for name, value in written.items() if name in kind._fields}
    for name, value in known.items():
        if not isinstance(value, kind.__annotations__[name]):
            raise ValueError(f"{name} has the wrong type")
    return kind(**known)
