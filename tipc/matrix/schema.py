"""The TOML format as a JSON Schema. The loader checks files against this same schema."""

from typing import Any

Schema = dict[str, Any]

NAME_PATTERN = "^[A-Za-z_][A-Za-z0-9_]*$"
WORD_PATTERN = "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"

_TEXT: Schema = {"type": "string"}
_FLAG: Schema = {"type": "boolean"}
_NUMBER: Schema = {"type": "number"}
_SCALARS = [_TEXT, _NUMBER, _FLAG]
_NAME: Schema = {"type": "string", "pattern": NAME_PATTERN, "title": "letters, digits and _, with no digit first"}
_WORD: Schema = {"type": "string", "pattern": WORD_PATTERN, "title": "letters, digits, _, . and -"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _either(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}


def _list(item: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": item, **more}


def _table_of(value: Schema, names: Schema = _NAME, **more: Any) -> Schema:
    return {"type": "object", "propertyNames": names, "additionalProperties": value, **more}


def _table(required: list[str], **keys: tuple[Schema, str]) -> Schema:
    properties = {key: {"description": description, **shape} for key, (shape, description) in keys.items()}
    return {"type": "object", "required": required, "properties": properties, "additionalProperties": False}


def _formula(name: str, *plain: Schema) -> Schema:
    """One of the `plain` shapes, or a `by` or `env` table that leads to one."""
    by = {
        "type": "object",
        "required": ["by"],
        "properties": {"by": {**_NAME, "description": "The axis, var or `mode` whose value picks an entry."}},
        "additionalProperties": _ref(name),
    }
    env = _table(
        ["env"],
        env=(_NAME, "The environment variable to read."),
        default=(_ref(name), "The value where the variable is unset or empty."),
    )
    return _either(*plain, by, env)


_ENV = _table_of(_ref("scalar"))
_PART = _table(["arg"], arg=(_TEXT, "Shell text."), when=(_TEXT, "The part is left out unless this holds."))
_METRIC = _table(
    ["pattern"],
    pattern=(_TEXT, "A regular expression whose first group is the number. The last match counts."),
    min=(_ref("number"), "A lower value fails the job."),
    max=(_ref("number"), "A higher value fails the job."),
    better=({**_TEXT, "enum": ["higher", "lower"]}, "The good direction, where `min` or `max` does not show it."),
)
_STEP = _table(
    ["run"],
    run=(_ref("command"), "The command: a string, or parts joined by spaces."),
    over=(_list(_TEXT, uniqueItems=True), "The step's own axes; the first varies slowest."),
    needs=(_list(_TEXT, uniqueItems=True), "Steps that must pass first. Their axes are inherited."),
    after=(_list(_TEXT, uniqueItems=True), "Steps to wait for, whatever their result."),
    when=(_TEXT, "Jobs for which this is false are dropped."),
    modes=(_list(_TEXT, minItems=1), "The modes in which the step runs."),
    gpus=(_ref("number"), "The cards: -1, 0, 0,1 or ip,ip;0,1."),
    cwd=(_ref("text"), "The folder that the command starts in."),
    env=(_ENV, "Environment variables for this step."),
    log=(_ref("text"), "One more place for the output."),
    timeout=(_ref("seconds"), "Seconds that one attempt may take."),
    retries=(_ref("count"), "How often to try again after a failure."),
    lock=(_ref("scalar"), "Jobs with the same value never overlap."),
    metrics=(_table_of(_METRIC, _WORD), "Numbers to read from the output."),
    fail_on=(_either(_TEXT, _list(_TEXT)), "Regular expressions that fail the job if its output matches."),
    creates=(_ref("paths"), "Files or folders that the job must write."),
    skip_if=(_ref("command"), "A command; status 0 skips the job."),
    show=(_ref("text"), "A file to print afterwards."),
    allow_failure=(_FLAG, "The run passes although this job fails."),
    always=(_FLAG, "Runs even after --fail-fast or Ctrl-C."),
)
_REQUIREMENT = _table(["that"], that=(_TEXT, "An expression."), message=(_TEXT, "What to say where it is false."))
_ROW = _table_of(_either(*_SCALARS), minProperties=1)

SCHEMA: Schema = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "tipc matrix",
    **_table(
        ["steps"],
        name=(_TEXT, "The matrix's name. Default: the file's."),
        modes=(_list(_WORD, uniqueItems=True), "Named variants, one of which is chosen for a run."),
        exclude=(_list(_TEXT), "Expressions that drop a combination wherever all their axes are in play."),
        require=(_list(_REQUIREMENT), "Preconditions, tested before a run."),
        serial=(_FLAG, "This file's jobs run one at a time, in order."),
        lock=(_ref("scalar"), "Files with the same value run one after another."),
        status_log=(_ref("text"), "A results file in the format of the TIPC bash drivers."),
        status_line=(_TEXT, "How a line of status_log ends; {name}, {command} and {log} are filled in."),
        vars=(_table_of(_ref("value")), "Values and templates."),
        axes=(_table_of(_ref("axis")), "The values to combine."),
        env=(_ENV, "Environment variables for every step. $NAME expands."),
        steps=(_table_of(_STEP, _WORD, minProperties=1), "The commands to run."),
    ),
    "definitions": {
        "command": _either(_TEXT, _list(_either(_TEXT, _PART), minItems=1)),
        "value": _formula("value", *_SCALARS, _list(_either(*_SCALARS))),
        "scalar": _formula("scalar", *_SCALARS),
        "text": _formula("text", _TEXT),
        "paths": _formula("paths", _TEXT, _list(_TEXT)),
        "number": _formula("number", _NUMBER, _TEXT),
        "seconds": _formula("seconds", {"type": "number", "exclusiveMinimum": 0}, _TEXT),
        "count": _formula("count", {"type": "integer", "minimum": 0}, _TEXT),
        "axis": _either(_list(_either(*_SCALARS, _ROW), minItems=1), *_formula("value")["anyOf"]),
    },
}
