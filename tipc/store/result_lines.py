"""A job's result as a `finished` line of the journal, and back.

`--changed` does little else for a job than read such a line and write it again, so both are tuned for speed. The fast
JSON libraries would not do: they refuse the surrogates by which Python keeps a path that is not UTF-8.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import MISSING, fields
from itertools import compress
from json.encoder import encode_basestring_ascii as _text
from operator import attrgetter, ne
from sys import intern
from types import NoneType
from typing import Any, TypeVar, get_args

from tipc.model.job import Group, Target
from tipc.model.margin import is_margin
from tipc.model.results import Case, FailedAttempt, JobResult, Status, finite
from tipc.model.values import TypedFloat, params_json, with_params

Record = TypeVar("Record", Case, FailedAttempt)
_DECLARED = [item for item in fields(JobResult) if item.name != "params"]
_FIELDS = [item.name for item in _DECLARED]
_DEFAULTS = [item.default if item.default_factory is MISSING else item.default_factory() for item in _DECLARED]
# A line holds these only where they are set. So it does `inputs` and `reused_from`, which every reused job has.
_RARE = _FIELDS[_FIELDS.index("tolerances") : _FIELDS.index("inputs")]
_STATUSES = get_args(Status)
_NUMBER = (int, TypedFloat)
# These are exact, since `False` would pass for an int.
_TYPES: dict[str, Collection[type]] = {
    **dict.fromkeys(_FIELDS, (str, bool, list, dict, NoneType, *_NUMBER)),
    **dict.fromkeys(("id", "source", "step", "command", "cwd", "reason", "tail", "fingerprint", "created"), (str,)),
    **dict.fromkeys(("log", "node", "rerun", "blocked_by", "reference", "reused_from"), (str, NoneType)),
    **dict.fromkeys(("params", "metrics", "better", "tolerances", "units", "samples", "inputs"), (dict,)),
    **dict.fromkeys(("exit_code", "peak_memory", "peak_gpu_memory", "started"), (*_NUMBER, NoneType)),
    **dict.fromkeys(("attempts", "position"), (int,)),
    "seconds": _NUMBER,
}
_values, _rare_values = attrgetter(*_FIELDS), attrgetter(*_RARE)
_encode = json.JSONEncoder(check_circular=False).encode
decode = json.JSONDecoder(parse_float=TypedFloat, parse_constant=lambda _: None).decode


def finished_line(job: JobResult, follows: Sequence[Target] = ()) -> str:
    extras = ""
    if any(rare := _rare_values(job)):
        extras = _encode(_with_objects(dict(compress(zip(_RARE, rare, strict=True), rare))))[1:-1] + ", "
    if job.inputs:
        pairs = [f"{_text(path)}: {_text(digest)}" for path, digest in job.inputs.items()]
        extras += f'"inputs": {{{", ".join(pairs)}}}, '
    if job.reused_from:
        extras += f'"reused_from": {_text(job.reused_from)}, '
    return (
        f'{{"event": "finished", "id": {_text(job.id)}, "source": {_text(job.source)}, "step": {_text(job.step)}, '
        f'"command": {_text(job.command)}, "cwd": {_text(job.cwd)}, "status": "{job.status}", '
        f'"exit_code": {"null" if job.exit_code is None else job.exit_code}, '
        f'"attempts": {job.attempts}, "seconds": {job.seconds!r}, '
        f'"metrics": {_encode(job.metrics) if job.metrics else "{}"}, '
        f'"better": {_encode(job.better) if job.better else "{}"}, '
        f'"log": {"null" if job.log is None else _text(job.log)}, "reason": {_text(job.reason)}, '
        f'"blocked_by": {"null" if job.blocked_by is None else _text(job.blocked_by)}, "tail": {_text(job.tail)}, '
        f'"allow_failure": {"true" if job.allow_failure else "false"}, "position": {job.position}, '
        f'"started": {"null" if job.started is None else repr(job.started)}, '
        f'"gpus": {_encode(job.gpus) if job.gpus else "[]"}, '
        f'"node": {"null" if job.node is None else _text(job.node)}, '
        f'"rerun": {"null" if job.rerun is None else _text(job.rerun)}, '
        f'"fingerprint": {_text(job.fingerprint)}, "created": {_text(job.created)}, '
        f'"warnings": {_encode(job.warnings) if job.warnings else "[]"}, '
        f'"peak_memory": {"null" if job.peak_memory is None else job.peak_memory}, '
        f'"peak_gpu_memory": {"null" if job.peak_gpu_memory is None else job.peak_gpu_memory}, '
        f'"reused": {"true" if job.reused else "false"}, {extras}"flaky": {"true" if job.flaky else "false"}, '
        f'"follows": {_encode(follows) if follows else "[]"}, "params": {params_json(job.params)}}}'
    )


def short_line(job: JobResult, follows: Sequence[Target]) -> str:
    """For the history: without the fields that have their defaults, so that it is quick to read."""
    values = _values(job)
    record = dict(compress(zip(_FIELDS, values, strict=True), map(ne, values, _DEFAULTS)))
    record.pop("position", None)  # a run that reuses it has a plan of its own
    return with_params(_encode(_with_objects(record) | {"follows": follows}), job.params)


def _with_objects(record: dict[str, Any]) -> dict[str, Any]:
    """The json module would write named tuples as lists."""
    for name in record.keys() & {"tests", "earlier_attempts"}:
        record[name] = [each._asdict() for each in record[name]]
    return record


def follows_of(record: dict[str, Any]) -> tuple[Target, ...] | None:
    if "follows" not in record:
        return None
    targets = record["follows"]
    return tuple([each if isinstance(each, str) else Group(*each) for each in targets]) if targets else ()


def result_of(record: dict[str, Any]) -> JobResult:
    """Checked here, so that no report trips over a journal that was edited."""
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
