"""Provides the pieces of JSON Schema with which the format is described."""

from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
NUMBER: Schema = {"type": "number"}
SCALARS = [TEXT, NUMBER, FLAG]
NAME: Schema = {**TEXT, "pattern": "^[A-Za-z_][A-Za-z0-9_]*$", "title": "letters, digits and _, with no digit first"}
WORD: Schema = {**TEXT, "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]*$", "title": "letters, digits, _, . and -"}
MODULE: Schema = {**TEXT, "pattern": r"^\w+(\.\w+)*$", "title": "the name of a module, such as torch._dynamo"}


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def either(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}


def list_of(item: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": item, **more}


def table_of(value: Schema, names: Schema = NAME, **more: Any) -> Schema:
    return {"type": "object", "propertyNames": names, "additionalProperties": value, **more}


def table(required: list[str], keys: dict[str, tuple[Schema, str]]) -> Schema:
    """Returns the schema of a table with fixed keys. `keys` maps each key to its schema and its description."""
    properties = {key: {"description": description, **shape} for key, (shape, description) in keys.items()}
    return {"type": "object", "required": required, "properties": properties, "additionalProperties": False}


def _formula(name: str, *plain: Schema) -> Schema:
    """Returns the schema of a value that can be written directly, or looked up through a `by` or `env` table.

    For example, a time-out is `60`, or `{ by = "model", small = 60, large = 600 }`. The `plain` schemas describe
    the direct form, here `60`.
    """
    # `name` is this schema's own key in `DEFINITIONS`, so an entry of a table can itself be a `by` or `env` table.
    by = {
        "type": "object",
        "required": ["by"],
        "properties": {"by": {**NAME, "description": "The axis, var or `mode` whose value picks an entry."}},
        "additionalProperties": ref(name),
    }
    env = {
        "env": (NAME, "The environment variable to read."),
        "default": (ref(name), "The value where the variable is unset or empty."),
    }
    return either(*plain, by, table(["env"], env))


_PART = table(["arg"], {"arg": (TEXT, "Shell text."), "when": (TEXT, "The part is left out unless this holds.")})
_ROW = table_of(either(*SCALARS), minProperties=1)

DEFINITIONS: dict[str, Schema] = {
    "command": either(TEXT, list_of(either(TEXT, _PART), minItems=1)),
    "value": _formula("value", *SCALARS, list_of(either(*SCALARS))),
    "scalar": _formula("scalar", *SCALARS),
    "text": _formula("text", TEXT),
    "paths": _formula("paths", TEXT, list_of(TEXT)),
    "number": _formula("number", NUMBER, TEXT),
    "seconds": _formula("seconds", {"type": "number", "exclusiveMinimum": 0}, TEXT),
    "count": _formula("count", {"type": "integer", "minimum": 0}, TEXT),
    "axis": either(list_of(either(*SCALARS, _ROW), minItems=1), *_formula("value")["anyOf"]),
}
