"""Describes the format as a JSON Schema, and checks a table against it.

It uses no JSON Schema library, since those are slow to import and their messages are hard for users to read.
"""

import re
from typing import Any

from tipc.errors import suggest
from tipc.matrix.keys import MATRIX, STEP
from tipc.matrix.shapes import DEFINITIONS, TEXT, Schema, list_of
from tipc.model.values import BadValue, KeyPath

# The TOML reader resolves these two keys, so a matrix that is checked or planned no longer has them.
INCLUDE: Schema = {"description": "Files to start from, by their paths from this one.", **list_of(TEXT)}
EXTENDS: Schema = {"description": "The step whose keys this one starts from.", **TEXT}


def _incomplete(schema: Schema) -> Schema:
    """Returns a copy of the schema with required keys made optional, since `include` or `extends` may supply them."""
    loose = {key: value for key, value in schema.items() if key != "required"}
    if "$ref" in schema:
        loose["$ref"] += "-incomplete"
    if "anyOf" in schema:
        loose["anyOf"] = [_incomplete(choice) for choice in schema["anyOf"]]
    # Tables inside lists (`items`) keep their required keys, since lists are never merged.
    if "properties" in schema:
        loose["properties"] = {key: _incomplete(shape) for key, shape in schema["properties"].items()}
    if schema.get("additionalProperties"):
        loose["additionalProperties"] = _incomplete(schema["additionalProperties"])
    return loose


def _file_schema() -> Schema:
    keys, loose = MATRIX.schema["properties"], _incomplete(MATRIX.schema)
    loose["properties"]["include"] = INCLUDE
    loose["properties"]["steps"]["additionalProperties"]["properties"]["extends"] = EXTENDS
    step = {"if": {"required": ["extends"]}, "else": STEP.schema}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tipc matrix",
        **loose,
        "if": {"required": ["include"]},
        "else": {**MATRIX.schema, "properties": {**keys, "steps": {**keys["steps"], "additionalProperties": step}}},
        "definitions": DEFINITIONS | {f"{name}-incomplete": _incomplete(each) for name, each in DEFINITIONS.items()},
    }


SCHEMA = _file_schema()
_NOUNS = {
    "string": "text in quotes",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list in [ ]",
    "object": "a table",
}
_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "number": (int, float),
    "integer": int,
    "boolean": bool,
    "array": list,
    "object": dict,
}


def shape_problems(value: Any, schema: Schema = MATRIX.schema, path: KeyPath = ()) -> list[BadValue]:
    found: list[BadValue] = []
    _check(value, schema, path, found)
    return found


def _has_type(value: object, kind: str) -> bool:
    return isinstance(value, _TYPES[kind]) and (kind == "boolean" or not isinstance(value, bool))


def _check(value: Any, schema: Schema, path: KeyPath, found: list[BadValue]) -> None:
    if "$ref" in schema:
        schema = DEFINITIONS[schema["$ref"].rpartition("/")[2]]
    choices = schema.get("anyOf") or (schema,)
    fitting = [choice for choice in choices if _has_type(value, choice["type"])]
    if len(fitting) > 1:
        fitting = [choice for choice in fitting if choice["required"][0] in value]
        if not fitting:
            found.append(BadValue("a table here needs `by` or `env`", path))
            return
    if not fitting:
        wanted = " or ".join(dict.fromkeys(_NOUNS[choice["type"]] for choice in choices))
        given = next((noun for kind, noun in _NOUNS.items() if _has_type(value, kind)), f"a {type(value).__name__}")
        if isinstance(value, float) and _NOUNS["integer"] in wanted:  # "Not a number" would seem to contradict that.
            given = str(value)
        found.append(BadValue(f"expected {wanted}, not {given}", path))
        return
    schema = fitting[0]
    if isinstance(value, dict):
        _check_table(value, schema, path, found)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, schema["items"], (*path, index), found)
    if len(schema) > 1 and (problem := _out_of_bounds(value, schema)):
        found.append(BadValue(problem, path))


def _check_table(table: dict[str, Any], schema: Schema, path: KeyPath, found: list[BadValue]) -> None:
    known = schema.get("properties", {})
    unknown = False
    for key, value in table.items():
        if "propertyNames" in schema and (problem := _out_of_bounds(key, schema["propertyNames"])):
            found.append(BadValue(problem, (*path, key)))
        elif inner := known.get(key) or schema["additionalProperties"]:
            _check(value, inner, (*path, key), found)
        else:
            unknown = True
            misplaced = len(path) == 2 and key in SCHEMA["properties"]
            resolved = ["include"] if schema is MATRIX.schema else ["extends"] if schema is STEP.schema else []
            advice = "; move it above the first [table]" if misplaced else suggest(key, [*known, *resolved])
            found.append(BadValue(f"unknown key {key!r}{advice}", (*path, key)))
    if not unknown:  # An unknown key is most likely the missing one, mistyped.
        found += [BadValue(f"`{key}` is missing", path) for key in schema.get("required", ()) if key not in table]


def _out_of_bounds(value: Any, schema: Schema) -> str | None:
    if "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        return f"{value!r} cannot be a name; use {schema['title']}"
    if "enum" in schema and value not in schema["enum"]:
        return f"{value!r} is not known{suggest(value, schema['enum'])}"
    if ("minItems" in schema or "minProperties" in schema) and not value:
        return "this is empty; give it at least one entry"
    if "uniqueItems" in schema and len(set(map(repr, value))) < len(value):
        return "an entry is repeated"
    if "minimum" in schema and value < schema["minimum"]:
        return f"must be {schema['minimum']} or more"
    if "exclusiveMinimum" in schema and not value > schema["exclusiveMinimum"]:
        return f"must be more than {schema['exclusiveMinimum']}"
    return None
