"""The parts of folding that need no sandbox. tests/integration has the recordings."""

import random
import shlex
from collections import Counter
from itertools import product

import pytest

import tipc
from tipc.matrix.expression import parse_expression
from tipc.script.commands import fold_commands
from tipc.script.conditions import condition
from tipc.script.templates import Sample, Templates
from tipc.script.words import plain

AXES = {
    "model": {"a": "a", "it's": "it's", "a b": "a b"},
    "size": {"1": 1, "16": 16, "2": 2},
    "amp": {"True": True, "False": False},
}
ROWS = [dict(zip(AXES, values, strict=True)) for values in product(*AXES.values())]


@pytest.mark.parametrize("seed", range(20))
def test_a_condition_is_true_for_just_its_rows(seed):
    rng = random.Random(seed)
    yes = rng.sample(ROWS, rng.randrange(1, len(ROWS)))
    expression = parse_expression(condition(yes, [row for row in ROWS if row not in yes], AXES))
    for row in ROWS:
        assert bool(expression.evaluate({name: AXES[name][text] for name, text in row.items()})) == (row in yes)


def folded(words_of, variables_of=lambda row: {}):
    templates, samples = Templates({}, set(AXES)), [Sample(row, variables_of(row)) for row in ROWS]
    run = fold_commands([[("main", plain(*words_of(row)))] for row in ROWS], samples, templates, AXES, Counter())
    return run, templates.vars


def test_it_reads_as_if_typed():
    def rate(row):
        return "0.1" if row["size"] == "1" else "0.15"

    run, variables = folded(
        lambda row: ["train", f"--out=runs/{row['model']}/x", *["--amp"] * (row["amp"] == "True"), "--rate", rate(row)],
        lambda row: {"lr": rate(row)},
    )
    assert run == ["train --out=runs/{{ model }}/x", {"arg": "--amp", "when": "amp"}, "--rate {{ lr }}"]
    assert variables == {"lr": {"by": "size", "1": 0.1, "16": 0.15, "2": 0.15}}


@pytest.mark.parametrize("seed", range(60))
def test_any_commands_come_out_as_they_went_in(seed):
    rng = random.Random(seed)
    bits = ["-x", "--y=", "/", "1", "a", " ", "'", '"', "$", "{", "{{", "}}", "\\", "é", "\n", "#", *AXES, *AXES]
    shapes = [(rng.choices(bits, k=rng.randint(0, 4)), rng.choice(ROWS), rng.choice([*AXES, "", ""])) for _ in range(5)]
    noise = {str(row): rng.choice(["", "7", "p/q", "r s"]) for row in ROWS}

    def words_of(row):
        kept = (parts for parts, other, axis in shapes if not axis or row[axis] == other[axis])
        return ["run", *("".join(row.get(part, part) for part in parts) for parts in kept), f"z/{noise[str(row)]}/1"]

    run, variables = folded(words_of)
    axes = {name: list(values.values()) for name, values in AXES.items()}
    jobs = tipc.Matrix(vars=variables, axes=axes, steps={"a": tipc.Step(run)}).plan()
    assert [shlex.split(job.command) for job in jobs] == [words_of(row) for row in ROWS]
