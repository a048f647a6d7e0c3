"""Every key of the format, declared once. The schema, validation and planning all read these declarations.

A step key that has a field of the same name in `Rules` reaches the runner there, worked out for each job.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields
from typing import Any

from tipc.matrix import kinds, shapes
from tipc.matrix.gpus import parse_gpus
from tipc.matrix.kinds import Formula, Key, Kind, Named, Patterns, Record
from tipc.model.rules import Metric
from tipc.model.values import Scalar

Table = Mapping[str, Any]
Command = str | Sequence[str | Table]

_ENV = Named(kinds.SCALAR)
_OTHER_JOB = Named(Formula("scalar", lambda value: value), minProperties=1)
_METRIC = Record(
    ["pattern"],
    {
        "pattern": Key(
            Patterns(shapes.TEXT, groups=1),
            "A regular expression whose first group is the number. The last match counts.",
        ),
        "min": Key(kinds.NUMBER, "A lower value fails the job."),
        "max": Key(kinds.NUMBER, "A higher value fails the job."),
        "better": Key(
            Kind({**shapes.TEXT, "enum": ["higher", "lower"]}),
            "The good direction, where `min` or `max` does not show it.",
        ),
    },
)


def _key(kind: Kind, description: str, *, stage: str = "start", default: Any = None) -> Any:
    return field(default=default, metadata={"key": Key(kind, description, stage)})


def _table_key(kind: Kind, description: str) -> Any:
    return field(default_factory=dict, metadata={"key": Key(kind, description)})


def _record(table: Any) -> Record:
    declared = [item for item in fields(table) if "key" in item.metadata]
    required = [item.name for item in declared if item.default is MISSING and item.default_factory is MISSING]
    return Record(required, {item.name: item.metadata["key"] for item in declared})


@dataclass(frozen=True)
class Step:
    """One command, run once per combination of its axes."""

    run: Command = _key(kinds.COMMAND, "The command: a string, or parts joined by spaces.", default=MISSING)
    _: KW_ONLY
    over: Sequence[str] | None = _key(kinds.NAMES, "The step's own axes; the first varies slowest.")
    needs: Sequence[str] | None = _key(
        kinds.NAMES, "Steps that must pass first, or services that must be ready. Their axes are inherited."
    )
    after: Sequence[str] | None = _key(kinds.NAMES, "Steps to wait for, whatever their result.")
    builds_on: Table | None = _key(
        _OTHER_JOB, "This step's job with these values, and the rest the same, must pass first.", stage="plan"
    )
    when: str | None = _key(kinds.EXPRESSION, "Jobs for which this is false are dropped.", stage="plan")
    modes: Sequence[str] | None = _key(Kind(shapes.list_of(shapes.TEXT, minItems=1)), "The modes in which it runs.")
    gpus: str | int | Table | None = _key(
        Formula("number", lambda value: parse_gpus(kinds.to_text(value) or "")),
        "The cards: -1, 0, 0,1 or ip,ip;0,1.",
        stage="plan",
    )
    gpu_count: int | str | Table | None = _key(
        Formula("count", kinds.to_cards), "How many cards it needs, where their ids do not matter.", stage="plan"
    )
    gpu_memory: str | Table | None = _key(
        Formula("text", kinds.to_bytes),
        "The most that it uses of its one card, which others may then share.",
        stage="queue",
    )
    preload: Sequence[str] | None = _key(
        Kind(shapes.list_of(shapes.MODULE)), "Modules to import once, in a process from which the jobs are forked."
    )
    cwd: str | Table | None = _key(kinds.PATH, "The folder that the command starts in.")
    env: Table | None = _key(_ENV, "Environment variables for this step.")
    ready: Command | None = _key(kinds.COMMAND, "Makes the step a service, which is ready once this command exits 0.")
    log: str | Table | None = _key(kinds.PATH, "One more place for the output.")
    timeout: float | str | Table | None = _key(
        kinds.SECONDS, "Seconds that one attempt may take, or a service to get ready.", stage="queue"
    )
    retries: int | str | Table | None = _key(kinds.COUNT, "How often to try again after a failure.", stage="queue")
    lock: Scalar | Table | None = _key(kinds.SCALAR, "Jobs with the same value never overlap.", stage="queue")
    metrics: Mapping[str, Table] | None = _key(
        Named(_METRIC, shapes.WORD, lambda name, keys: Metric(name, **keys)), "Numbers to read from the output."
    )
    fail_on: str | Sequence[str] | None = _key(
        Patterns(shapes.either(shapes.TEXT, shapes.list_of(shapes.TEXT)), groups=0),
        "Regular expressions that fail the job if its output matches.",
    )
    creates: str | Sequence[str] | Table | None = _key(kinds.PATHS, "Files or folders that the job must write.")
    skip_if: Command | None = _key(kinds.COMMAND, "A command; status 0 skips the job.")
    show: str | Table | None = _key(kinds.PATH, "A file to print afterwards.")
    allow_failure: bool = _key(kinds.FLAG, "The run passes although this job fails.", default=False)
    always: bool = _key(kinds.FLAG, "Runs even after --fail-fast or Ctrl-C, and in every shard.", default=False)


STEP = _record(Step)
_REQUIREMENT = shapes.table(
    ["that"], {"that": (shapes.TEXT, "An expression."), "message": (shapes.TEXT, "What to say where it is false.")}
)


@dataclass(frozen=True)
class MatrixKeys:
    """The keys at the top of a file. `tipc.Matrix` adds the methods."""

    name: str = _key(Kind(shapes.TEXT), "The matrix's name. Default: the file's.", default="matrix")
    _: KW_ONLY
    modes: Sequence[str] = _key(
        Kind(shapes.list_of(shapes.WORD, uniqueItems=True)),
        "Named variants, one of which is chosen for a run.",
        default=(),
    )
    exclude: Sequence[str] = _key(
        Kind(shapes.list_of(shapes.TEXT)),
        "Expressions that drop a combination wherever all their axes are in play.",
        default=(),
    )
    require: Sequence[Table] = _key(
        Kind(shapes.list_of(_REQUIREMENT)), "Preconditions, tested before a run.", default=()
    )
    serial: bool = _key(kinds.FLAG, "This file's jobs run one at a time, in order.", default=False)
    lock: Scalar | Table | None = _key(kinds.SCALAR, "Files with the same value run one after another.")
    status_log: str | Table | None = _key(kinds.PATH, "A results file in the format of the TIPC bash drivers.")
    status_line: str | None = _key(
        Kind(shapes.TEXT), "How a line of status_log ends; {name}, {command} and {log} are filled in."
    )
    vars: Table = _table_key(Kind(shapes.table_of(shapes.ref("value"))), "Values and templates.")
    axes: Mapping[str, Sequence[Scalar | Table] | Table] = _table_key(
        Kind(shapes.table_of(shapes.ref("axis"))), "The values to combine."
    )
    env: Table = _table_key(_ENV, "Environment variables for every step. $NAME expands.")
    steps: Mapping[str, Step] = _key(Named(STEP, shapes.WORD, minProperties=1), "The commands to run.", default=MISSING)


MATRIX = _record(MatrixKeys)
