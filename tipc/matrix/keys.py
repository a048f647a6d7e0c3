"""Every key of the format, declared once. The schema, validation and planning all read these declarations.

A step key that has a field of the same name in `Rules` reaches the runner there, worked out for each job.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields
from typing import Any

from tipc.matrix import kinds, shapes
from tipc.matrix.gpus import parse_gpus
from tipc.matrix.kinds import Formula, Key, Kind, Named, Patterns, Record, Records
from tipc.model.rules import Agreement, Metric
from tipc.model.values import BadValue, Scalar

Table = Mapping[str, Any]
Command = str | Sequence[str | Table]

_ENV = Named(kinds.SCALAR)
_OTHER_JOB = Named(Formula("scalar", lambda value: value), minProperties=1)
_SOURCES = ("label", "pattern", "file")


def _metric_problems(keys: Table) -> Iterator[BadValue]:
    sources = [key for key in _SOURCES if key in keys]
    if len(sources) > 1:
        yield BadValue(f"a metric has one source; keep `{sources[0]}` or `{sources[1]}`")
    elif ("file" in keys) != ("key" in keys):
        yield BadValue(f"`{'key' if 'file' in keys else 'file'}` is missing; `file` and `key` go together")
    elif not sources:
        yield BadValue("say where the number is, with `label`, `pattern`, or `file` and `key`")


def _metric(name: str, keys: Table) -> Metric:
    for key in (*_SOURCES, "key"):
        if key in keys and not (keys[key] or "").strip():
            raise BadValue(f"`{key}` is empty")
    if (metric := Metric(name, **keys)).is_curve and not metric.is_bounded:
        raise BadValue("nothing checks this curve; give it `within` and a reference or `golden`, or `min` or `max`")
    return metric


def _agreement(keys: Table) -> Agreement:
    for key in ("file", "with"):
        if key in keys and not keys[key]:
            raise BadValue(f"`{key}` is empty")
    tolerances = {key: keys[key] for key in ("atol", "rtol") if keys.get(key) is not None}
    return Agreement(keys["file"], keys.get("with"), **tolerances)


METRIC = Record(
    [],
    {
        "label": Key(kinds.TEXT, "The word in the output after which, past a = or :, the number stands."),
        "pattern": Key(Patterns(shapes.TEXT, groups=1), "A regular expression whose first group is the number."),
        "file": Key(kinds.PATH, "A JSON, JSON Lines or CSV file that the job writes, or a glob."),
        "key": Key(kinds.TEXT, "Where the number is in `file`, as in eval.top1, or its column."),
        "take": Key(
            Kind({**shapes.TEXT, "enum": ["last", "first", "min", "max", "mean", "median", "curve"]}),
            "What to make of several values; curve checks them all. Default: last.",
        ),
        "skip": Key(kinds.COUNT, "How many values to leave out at the start."),
        "unit": Key(kinds.UNIT, "The unit of the bounds, as in ms or MB. Printed values are converted to it."),
        "min": Key(kinds.NUMBER, "A lower value fails the job."),
        "max": Key(kinds.NUMBER, "A higher value fails the job."),
        "better": Key(
            Kind({**shapes.TEXT, "enum": ["higher", "lower"]}),
            "The good direction, where a single bound does not show it.",
        ),
        "within": Key(kinds.MARGIN, 'How far it may be from the reference\'s or golden value, as in 0.01 or "1%".'),
        "min_ratio": Key(kinds.AMOUNT, "The least that this value over the reference's may be."),
        "max_ratio": Key(kinds.AMOUNT, "The most that this value over the reference's may be."),
        "tolerance": Key(kinds.MARGIN, "How far it may move between runs, for `tipc compare`.", changes_result=False),
    },
    _metric_problems,
)
_AGREEMENT = Record(
    ["file"],
    {
        "file": Key(kinds.PATH, "A .npy, .npz, JSON or text file that the job writes."),
        "with": Key(kinds.PATH, "A stored file to compare it with. Default: the reference's."),
        "atol": Key(kinds.AMOUNT, "The absolute tolerance. Default: 1e-8, and 0 for integers."),
        "rtol": Key(kinds.AMOUNT, "The tolerance as a share of the expected value. Default: 1e-5, and 0 for integers."),
    },
)


def _key(
    kind: Kind, description: str, *, stage: str = "start", default: Any = None, changes_result: bool = True
) -> Any:
    return field(default=default, metadata={"key": Key(kind, description, stage, changes_result)})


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
    against: Table | None = _key(
        _OTHER_JOB, "The reference: this step's job with these values, and the rest the same.", stage="plan"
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
        changes_result=False,
        stage="queue",
    )
    cpus: int | str | Table | None = _key(
        Formula("count", kinds.to_processors), "How many processors it needs. Default: an equal part.", stage="queue"
    )
    preload: Sequence[str] | None = _key(
        Kind(shapes.list_of(shapes.MODULE)), "Modules to import once, in a process from which the jobs are forked."
    )
    cwd: str | Table | None = _key(kinds.PATH, "The folder that the command starts in.")
    env: Table | None = _key(_ENV, "Environment variables for this step.")
    ready: Command | None = _key(kinds.COMMAND, "Makes the step a service, which is ready once this command exits 0.")
    log: str | Table | None = _key(kinds.PATH, "One more place for the output.", changes_result=False)
    timeout: float | str | Table | None = _key(
        kinds.SECONDS,
        "Seconds that one attempt may take, or a service to get ready.",
        changes_result=False,
        stage="queue",
    )
    silence: float | str | Table | None = _key(
        kinds.SECONDS, "Seconds that the job may go without output before it is ended as hung.", stage="queue"
    )
    retries: int | str | Table | None = _key(
        kinds.COUNT, "How often to try again after a failure.", changes_result=False, stage="queue"
    )
    repeat: int | str | Table | None = _key(
        Formula("count", kinds.to_repeats), "How often to run the command. Metrics are the medians.", stage="queue"
    )
    lock: Scalar | Table | None = _key(
        kinds.SCALAR, "Jobs with the same value never overlap.", changes_result=False, stage="queue"
    )
    metrics: Mapping[str, Table] | None = _key(
        Named(METRIC, shapes.WORD, _metric), "Numbers to read from the output or from a file."
    )
    fail_on: str | Sequence[str] | None = _key(
        Patterns(shapes.either(shapes.TEXT, shapes.list_of(shapes.TEXT)), groups=0),
        "Regular expressions that fail the job if its output matches.",
    )
    inputs: str | Sequence[str] | Table | None = _key(
        kinds.INPUTS,
        "The files that decide the result; !pattern excludes. Default: the whole project.",
        changes_result=False,
    )
    creates: str | Sequence[str] | Table | None = _key(kinds.PATHS, "Files or folders that the job must write.")
    agree: Sequence[Table] | Table | None = _key(
        Records(_AGREEMENT, _agreement), "Files that must match the reference's, or stored ones."
    )
    golden: str | Table | None = _key(
        kinds.PATH, "A JSON file of stored metrics to compare with, which --update-golden writes.", stage="queue"
    )
    junit: str | Sequence[str] | Table | None = _key(
        kinds.PATHS, "JUnit files that the job writes. A failed test in them fails the job."
    )
    skip_if: Command | None = _key(kinds.COMMAND, "A command; status 0 skips the job.")
    show: str | Table | None = _key(kinds.PATH, "A file to print afterwards.", changes_result=False)
    allow_failure: bool | Table = _key(
        kinds.ALLOWANCE, "The run passes although this job fails.", changes_result=False, stage="queue", default=False
    )
    always: bool = _key(
        kinds.FLAG, "Runs even after --fail-fast or Ctrl-C, and in every shard.", changes_result=False, default=False
    )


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
    ignore_env: Sequence[str] = _key(
        Kind(shapes.list_of(shapes.TEXT)), "Inherited variables, or globs, that cannot change a result.", default=()
    )
    vars: Table = _table_key(Kind(shapes.table_of(shapes.ref("value"))), "Values and templates.")
    axes: Mapping[str, Sequence[Scalar | Table] | Table] = _table_key(
        Kind(shapes.table_of(shapes.ref("axis"))), "The values to combine."
    )
    env: Table = _table_key(_ENV, "Environment variables for every step. $NAME expands.")
    steps: Mapping[str, Step] = _key(Named(STEP, shapes.WORD, minProperties=1), "The commands to run.", default=MISSING)


MATRIX = _record(MatrixKeys)
