"""Tests the parts of folding that need no sandbox. tests/integration has the recordings."""

import os
import random
import shlex
from collections import Counter
from itertools import combinations, count, product

import pytest

import tipc
from tipc.errors import MatrixError
from tipc.loading.scripts import checked_fold
from tipc.matrix.expression import parse_expression
from tipc.matrix.origin import Origin
from tipc.matrix.validate import validate
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.script.folding.commands import fold_commands
from tipc.script.folding.conditions import condition
from tipc.script.folding.fold import fold_sweep
from tipc.script.folding.templates import Sample, Templates
from tipc.script.recording.actions import Action
from tipc.script.recording.pipelines import Pipeline
from tipc.script.recording.record import Recording
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Event, Invocation, Iteration
from tipc.script.recording.words import plain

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


def action(text, iterations=(), pid=None):
    words = text.split()
    kind = {"wait": "wait", "mkdir": "files", "cp": "files", "grep": "files"}.get(words[0], "program")
    fields = {"cwd": os.getcwd(), "text": text} | dict.fromkeys(("stack", "cds", "trapped", "errexit"), "")
    event = Event("program", fields, words, [])
    return Action(kind, event, Pipeline([event], False, False), iterations, plain(*words), pid=pid)


def sweep(actions):
    """Returns the table and the planned jobs, after checking that they match the actions."""
    sources = Sources(Invocation("s.sh", [], os.getcwd()), [])
    recording = Recording(actions, sources, [], {}, set(), set(), False)
    table = checked_fold(fold_sweep(recording, "s"), sources).table
    return table, list(Suite([validate(table, Origin())], None, Selection()).jobs())


def pasted(text):
    return sweep([action(line.strip()) for line in text.strip().split(";")])[0]


def test_what_follows_from_an_option_is_no_axis():
    lines = [
        f"python fit.py --id {data}_96_{size} --batch {32 if size < 300 else 16} --data {data} --size {size} --in 96"
        for data in ("ab", "cd")
        for size in (96, 192, 336)
    ]
    table = pasted(";".join(lines))
    assert table["axes"] == {"data": ["ab", "cd"], "size": [96, 192, 336]}
    assert table["vars"]["batch"] == {"by": "size", "96": 32, "192": 32, "336": 16}
    assert "--id {{ data }}_96_{{ size }}" in str(table["steps"]["fit"]["run"])


def test_a_grid_with_a_hole_keeps_its_axes():
    grid = [each for each in product(range(3), range(3), range(4)) if each[:2] != (1, 1)]
    table = pasted(";".join(f"t --id {a}_{b}_{c} --size {c // 2} --a x{a} --b {b}.5 --c {c}" for a, b, c in grid))
    assert (list(table["axes"]), table["steps"]["t"]["when"]) == (["a", "b", "c"], "a != 'x1' or b != 1.5")


def test_an_ablation_becomes_rows():
    table = pasted("t --lr 1 --size 8; t --lr 2 --size 8; t --lr 1 --size 9; t --lr 1 --size 8 --amp")
    assert [list(row.values()) for row in table["axes"]["case"]] == [
        [1, 8, False],
        [2, 8, False],
        [1, 9, False],
        [1, 8, True],
    ]


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("python ant.py; python bee.py; python cat.py", {}),
        ("python ant.py; python bee.py; python report.py", {"report": ["ant", "bee"]}),
        ("python ant.py --out x; python bee.py --weights x/last", {"bee": ["ant"]}),
        ("python train.py; python eval.py", {"eval": ["train"]}),
        ("python m.py --out a; python m.py --out b --start a/last", {"m_2": ["m"]}),
        ("python m.py --mode train; python m.py --mode test", {"m_eval": ["m_train"]}),
        ("python train.py a; python eval.py a; python train.py b; python eval.py b", {"eval": ["train"]}),
        ("python train.py a; python train.py b; python eval.py out/a; python eval.py out/b", {"eval": ["train"]}),
        (
            "python eval.py; python train.py a; python eval.py a; python train.py b; python eval.py b",
            {"eval_2": ["train"]},
        ),
        ("python ant.py; cp a b; python bee.py", {"bee": ["ant"]}),
        (
            "mkdir d; python t.py 1; python t.py 2; cp a b; python t.py 3",
            {"t": ["files"], "files_2": ["files"], "t_2": ["files_2"]},
        ),
        ("cp a b; python t.py 1; python t.py 2", {"t": ["files"]}),
        ("python t.py 1; cp a b; python t.py 2; python t.py 3", {"files": ["t"], "t_2": ["files"]}),
        ("mkdir out; python ant.py; python bee.py", {"ant": ["files"], "bee": ["files"]}),
        ("python t.py 1; python prepare.py; python t.py 2; python t.py 3", {"t_2": ["prepare"]}),
    ],
)
def test_a_job_needs_what_it_may_use_and_no_other_experiment(text, needs):
    assert {name: step["needs"] for name, step in pasted(text)["steps"].items() if "needs" in step} == needs


def test_rounds_that_build_on_each_other_are_a_chain():
    iterations = [(Iteration("1", "1", number, "r", str(number)),) for number in (1, 2, 3)]
    _, jobs = sweep([action(f"python t.py --start m{at} --out m{at + 1}", each) for at, each in enumerate(iterations)])
    assert [job.needs for job in jobs] == [(), (jobs[0].id,), (jobs[1].id,)]


@pytest.mark.parametrize("texts", [("m.py --mode train", "m.py --mode test"), ("m.py --out x", "m.py --start x")])
def test_a_loop_over_stages_is_no_axis(texts):
    actions = []
    for number, seed in enumerate("12", 1):
        for step, text in enumerate(texts, 1):
            iterations = Iteration("0", "outer", number, "seed", seed), Iteration(seed, "inner", step, "stage", text)
            actions.append(action(f"python {text} --seed {seed}", iterations))
    table, jobs = sweep(actions)
    assert table["axes"] == {"seed": [1, 2]}
    assert [job.needs for job in jobs] == [(), (jobs[0].id,), (), (jobs[2].id,)]


def test_a_folder_that_only_the_first_turn_makes_is_there_for_all():
    first, second = ((Iteration("1", "1", number, "n", str(number)),) for number in (1, 2))
    table, _ = sweep([action("mkdir -p d", first), action("python t.py 1", first), action("python t.py 2", second)])
    assert [(step.get("needs"), step["over"]) for step in table["steps"].values()] == [(None, []), (["files"], ["n"])]
    steps = pasted("python t.py 1; mkdir -p d; python u.py 1; python t.py 2; python u.py 2")["steps"]
    assert (list(steps), steps["u"]["run"][0]) == (["t", "u"], "mkdir -p d;")


def test_each_job_makes_the_folder_that_it_relies_on():
    table = pasted("mkdir -p a; t a 1; t a 2; mkdir -p b; t b 1; t b 2".replace("t ", "python t.py "))
    assert table["steps"]["t"]["run"][0] == "mkdir -p {{ arg }};"


def random_actions(rng, ids, iterations=(), pid=None):
    for _ in range(rng.randint(1, 4)):
        draw, loop = rng.random(), str(next(ids))
        if draw < 0.35 and len(iterations) < 3:
            name, seed, is_pasted = rng.choice(["a", "b", "i", ""]), rng.random(), rng.random() < 0.4
            is_parallel = not pid and rng.random() < 0.3
            for number, value in enumerate(rng.sample(["1", "2", "x", "p/q"], rng.randint(1, 3)), 1):
                inner = (*iterations, Iteration(loop, f"{seed}", number, name, value))
                for each in random_actions(random.Random(seed), ids, inner, f"p{next(ids)}" if is_parallel else pid):
                    each.iterations = tuple(
                        iteration for iteration in each.iterations if not (is_pasted and iteration.run == loop)
                    )
                    if rng.random() < 0.95:
                        yield each
            yield from [action("wait", iterations)] * (is_parallel and rng.random() < 0.8)
            continue
        words = [rng.choice(["{}", f"--o{depth} {{}}", "--out r/{}", ""]) for depth in range(len(iterations))]
        words = " ".join(word.format(iteration.value) for word, iteration in zip(words, iterations, strict=True))
        name = rng.choice(["train", "train", "eval", "eval_b", "t", "u", "report"])
        tool = rng.choice(["mkdir -p d", "cp a b", "grep x y"]) if draw > 0.8 else f"python {name}.py"
        yield action(f"{tool} {words}", iterations, pid or (f"p{loop}" if 0.7 < draw < 0.75 else None))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIPC_TEST_SWEEPS", 150))))
def test_any_sweep_folds_and_keeps_its_order(seed):
    actions = [*random_actions(random.Random(seed), count()), action("python last.py")]
    try:
        table, jobs = sweep(actions)
    except MatrixError as error:
        assert "leaves this running" in str(error)
        return
    started = [each for each in actions if each.kind == "program"]
    working = [job for job in jobs if "python" in job.command]
    assert all(
        " ".join(each.texts) in job.command.replace("''", "") for each, job in zip(started, working, strict=True)
    )
    changes = sum(each.texts[0] in ("cp", "grep") for each in actions)
    assert sum(job.command.count("cp a") + job.command.count("grep x") for job in jobs) == changes
    if table.get("serial"):
        return
    # A job of another program that the script holds back, in its branch or with `wait`, is held back.
    behind = {}
    for job in jobs:
        steps = table["steps"][job.step].get("after", ())
        waited = [other for other in jobs if other.id in job.needs or other.step in steps]
        behind[job.id] = {each for other in waited for each in (other.id, *behind[other.id])}
    for (one, first), (two, second) in combinations(zip(started, working, strict=True), 2):
        between = actions[actions.index(one) : actions.index(two)]
        is_waited = one.pid and any(each.kind == "wait" for each in between) and not two.iterations and not two.pid
        if one.pid == two.pid or (is_waited and two is started[-1]):
            is_locked = first.rules.lock and first.rules.lock == second.rules.lock
            assert first.id in behind[second.id] or is_locked, (first.id, second.id)
