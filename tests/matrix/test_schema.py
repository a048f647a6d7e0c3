"""The JSON Schema agrees with the loader."""

import copy
import dataclasses
import json
import random
import tomllib

import jsonschema
from support import REPOSITORY

import tipc
from tipc.matrix.origin import Origin
from tipc.matrix.schema import SCHEMA, shape_problems
from tipc.matrix.validate import validate
from tipc.model.rules import Rules

EXAMPLES = [tomllib.loads(path.read_text()) for path in sorted(REPOSITORY.glob("matrices/**/*.toml"))]
REPLACEMENTS = [
    "text",
    "not a name",
    0,
    -1,
    2.5,
    True,
    [],
    ["a", "a"],
    [1],
    [[1]],
    {},
    {"env": "X"},
    {"by": "a", "x": []},
]


def test_the_command_prints_a_valid_schema_that_accepts_the_examples(project):
    schema = json.loads(project.tipc("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    assert EXAMPLES
    for example in EXAMPLES:
        jsonschema.validate(example, schema)


def test_its_keys_are_those_of_the_model():
    step = SCHEMA["properties"]["steps"]["additionalProperties"]
    for model, schema, resolved in ((tipc.Matrix, SCHEMA, "include"), (tipc.Step, step, "extends")):
        names = {field.name for field in dataclasses.fields(model) if field.init}
        assert names | {resolved} == schema["properties"].keys()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_it_and_the_loader_judge_damaged_examples_alike():
    rng, validator, verdicts = random.Random(0), jsonschema.Draft7Validator(SCHEMA), set()
    whole = [each for each in EXAMPLES if "include" not in each and "'extends'" not in repr(each)]
    for _ in range(300):
        table = copy.deepcopy(rng.choice(whole))
        holder, key = rng.choice(list(places(table)))
        if (damage := rng.random()) < 0.7:
            holder[key] = copy.deepcopy(rng.choice(REPLACEMENTS))
        elif damage < 0.85 and isinstance(holder, dict):
            holder[rng.choice(["other", "a b"])] = holder.pop(key)
        else:
            del holder[key]
        verdicts.add(valid := validator.is_valid(table))
        assert valid == (not shape_problems(table)), table
        try:
            tipc.Matrix(**table) if valid else validate(table, Origin())
        except tipc.MatrixError:
            continue  # a schema cannot see unknown names, so the loader refuses more
        assert valid
    assert verdicts == {True, False}


def test_every_step_key_is_used_by_planning_or_reaches_the_jobs_rules():
    """A key with no field in `Rules` would be accepted and then ignored."""
    links = {"over", "needs", "after", "after_matching", "builds_on", "against", "when", "modes"}
    in_job = {"run", "gpus", "gpu_count", "cwd", "env"}
    assert {field.name for field in dataclasses.fields(tipc.Step)} - set(Rules._fields) == links | in_job
