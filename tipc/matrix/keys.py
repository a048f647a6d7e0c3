"""Declares the keys of a matrix file, for the schema, validation and planning. Step keys are in model/rules.py."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields
from typing import Any

from tipc.matrix import kinds, shapes
from tipc.matrix.gpus import parse_gpus
from tipc.matrix.kinds import Formula, Key, Kind, Named, Patterns, Record, Records
from tipc.model.rules import Agreement, Metric, Step, Table
from tipc.model.values import BadValue, Scalar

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


# Each key of `Step` names one of these kinds. The comments give the type that such a key has in `Rules`.
_KINDS: dict[str, Kind] = {
    "flag": kinds.FLAG,  # bool
    "text": kinds.TEXT,  # str | None
    "scalar": kinds.SCALAR,  # str | None
    "number": kinds.NUMBER,  # float | None
    "seconds": Formula("seconds", kinds.to_seconds),  # float | None
    "count": kinds.COUNT,  # int
    "size": Formula("text", kinds.to_bytes),  # int | None, in bytes
    "path": kinds.PATH,  # str | None
    "paths": kinds.PATHS,  # tuple[str, ...]
    "patterns": Patterns(shapes.either(shapes.TEXT, shapes.list_of(shapes.TEXT)), groups=0),  # tuple[str, ...]
    "command": kinds.CommandKind(shapes.ref("command")),  # str
    "expression": kinds.Condition(shapes.TEXT),  # bool
    # The rest are each made for one or two keys.
    "names": Kind(shapes.list_of(shapes.TEXT, uniqueItems=True)),
    "inputs": kinds.Inputs("paths", kinds.to_paths),
    "allowance": kinds.ALLOWANCE,
    "other job": Named(Formula("scalar", lambda value: value), minProperties=1),
    "variables": Named(kinds.SCALAR),
    "modes": Kind(shapes.list_of(shapes.TEXT, minItems=1)),
    "card ids": Formula("number", lambda value: parse_gpus(kinds.to_text(value) or "")),
    "card count": Formula("count", kinds.to_cards),
    "processors": Formula("count", kinds.to_processors),
    "modules": Kind(shapes.list_of(shapes.MODULE)),
    "repeats": Formula("count", kinds.to_repeats),
    "metrics": Named(METRIC, shapes.WORD, _metric),
    "agreements": Records(_AGREEMENT, _agreement),
}


def _record(table: Any) -> Record:
    """Describes a TOML table that has one key for each field of the dataclass `table`."""
    declared = [item for item in fields(table) if item.metadata]
    required = [item.name for item in declared if item.default is MISSING and item.default_factory is MISSING]
    return Record(required, {item.name: _declared_key(**item.metadata) for item in declared})


def _declared_key(kind: Kind | str, **details: Any) -> Key:
    return Key(_KINDS[kind] if isinstance(kind, str) else kind, **details)


def _key(kind: Kind, description: str, default: Any = None) -> Any:
    return field(default=default, metadata={"kind": kind, "description": description})


def _table_key(kind: Kind, description: str) -> Any:
    return field(default_factory=dict, metadata={"kind": kind, "description": description})


STEP = _record(Step)
_REQUIREMENT = shapes.table(
    ["that"], {"that": (shapes.TEXT, "An expression."), "message": (shapes.TEXT, "What to say where it is false.")}
)


@dataclass(frozen=True)
class MatrixKeys:
    """Declares the top-level keys of a matrix file. It is the base class of `tipc.Matrix`."""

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
    env: Table = _table_key(_KINDS["variables"], "Environment variables for every step. $NAME expands.")
    steps: Mapping[str, Step] = _key(Named(STEP, shapes.WORD, minProperties=1), "The commands to run.", default=MISSING)


MATRIX = _record(MatrixKeys)
