"""`include` and `extends`."""

import os
import tomllib

import jsonschema
import pytest

import tipc
from tipc.matrix.includes import included_files
from tipc.matrix.schema import SCHEMA

COMMON = """
    modes = ["quick", "full"]
    [vars]
    epochs = { by = "mode", quick = 1, full = 100 }
    rate = 0.1
    [axes]
    size = [1, 2]
    [steps.train]
    run = "train {{ name }} {{ epochs }} {{ rate }} {{ size }}"
    env = { A = "a", B = "b" }
    metrics.accuracy = { pattern = 'accuracy=(\\S+)', min = 0.5 }
"""
MODEL = """
include = ["../common.toml"]
vars.epochs.full = 300
axes.size = [8]
[steps.train]
env.B = "own"
metrics.accuracy.min = 0.9
[steps.again]
extends = "train"
env.C = "c"
"""


def commands(path, mode=None):
    return [job.command for job in tipc.load(path).plan(mode)]


def error_of(path, mode=None):
    with pytest.raises(tipc.MatrixError) as caught:
        commands(path, mode)
    return str(caught.value)


def test_tables_merge_the_including_file_wins_and_lists_are_replaced(project):
    project.write("common.toml", COMMON)
    train, again = tipc.load(project.write("models/net.toml", MODEL)).plan("full")
    assert (train.id, train.command) == ("models/net:train:size=8", "train net 300 0.1 8")
    assert (train.env, again.env) == ({"A": "a", "B": "own"}, {"A": "a", "B": "own", "C": "c"})
    assert (again.command, again.rules.metrics) == (train.command, train.rules.metrics)
    assert (train.rules.metrics[0].pattern, train.rules.metrics[0].min) == (r"accuracy=(\S+)", 0.9)
    assert commands("models/net.toml", "quick")[0] == "train net 1 0.1 8"


def test_the_schema_takes_incomplete_tables_only_where_they_are_merged():
    validator, model = jsonschema.Draft7Validator(SCHEMA), tomllib.loads(MODEL)
    validator.validate(model)
    validator.validate({"steps": {"a": {"run": "x"}, "b": {"extends": "a", "timeout": 1}}})
    assert not validator.is_valid({key: value for key, value in model.items() if key != "include"})
    assert not validator.is_valid({"steps": {"b": {"timeout": 1}}})
    assert not validator.is_valid(model | {"include": "a.toml"})
    assert not validator.is_valid(model | {"steps": {"b": {"extends": ["a"]}}})
    assert not validator.is_valid(model | {"steps": {"b": {"timeuot": 1}}})


def test_a_table_that_goes_by_another_name_replaces_the_earlier_one(project):
    project.write("c.toml", 'vars.env = "old"\nvars.kept = 1\nvars.v = { by = "a", 1 = "by a", 2 = "by a" }')
    project.write(
        "m.toml",
        'include = ["c.toml"]\nvars.env = "new"\naxes.b = [1, 2]\nvars.v = { by = "b", 1 = "one", default = "other" }\n'
        'steps.s.run = "{{ v }} {{ env }} {{ kept }}"',
    )
    assert commands("m.toml") == ["one new 1", "other new 1"]


def test_a_replaced_variable_sees_those_above_it_in_both_files(project):
    project.write("c.toml", '[env]\nROOT = "/c"\nLIB = "$ROOT/lib"\n[steps.s]\nrun = "x"')
    project.write("m.toml", 'include = ["c.toml"]\n[env]\nKIT = "/kit"\nLATE = "$LIB/x"\nROOT = "${KIT}/v2"')
    [job] = tipc.load("m.toml").plan()
    assert job.env == {"KIT": "/kit", "ROOT": "/kit/v2", "LIB": "/kit/v2/lib", "LATE": "/kit/v2/lib/x"}


def test_later_files_win_and_a_file_that_is_reached_twice_counts_once(project):
    project.write("lib/base.toml", 'vars = { a = "base", b = "base" }\nsteps.s.run = "{{ a }} {{ b }}"')
    project.write("lib/one.toml", 'include = ["base.toml"]\nvars = { a = "one", b = "one" }')
    project.write("lib/two.toml", 'include = ["../lib/base.toml"]\nvars.b = "two"')
    project.write("m.toml", 'include = ["lib/one.toml", "lib/two.toml"]')
    assert commands("m.toml") == ["one two"]
    files = {os.path.realpath(f"lib/{name}.toml") for name in ("base", "one", "two")}
    assert set(tipc.load("m.toml")._spec.origin.included) == included_files("m.toml") == files


def test_diamonds_do_not_multiply_and_depth_has_a_limit(project):
    project.write("0.toml", 'steps.s.run = "x"')
    for depth in range(1, 22):
        project.write(f"{depth}.toml", f"\n\ninclude = {[f'{depth - 1}.toml'] * 5}")
    assert commands("20.toml") == ["x"]
    assert error_of("21.toml").startswith("1.toml:1: include: files may include each other at most 20 deep")


def test_a_link_to_a_matrix_or_its_folder_includes_the_same_files(project, monkeypatch):
    project.write("real/common.toml", 'steps.s.run = "right"')
    project.write("common.toml", 'steps.s.run = "wrong"')
    project.write("real/models/m.toml", 'include = ["../common.toml"]')
    project.write("home.toml", 'include = ["~/common.toml"]')
    monkeypatch.setenv("HOME", str(project.root / "real"))
    os.symlink("real/models", "folder")
    os.symlink("real/models/m.toml", "file.toml")
    assert commands("folder/m.toml") == commands("file.toml") == commands("home.toml") == ["right"]


def test_an_included_file_may_be_saved_on_windows_and_offer_axes_that_go_unused(project):
    project.write("c.toml", b'\xef\xbb\xbfaxes.a = [1]\r\n[steps.s]\r\nover = []\r\nrun = """\r\na\r\nb"""\r\n')
    assert commands(project.write("m.toml", 'include = ["c.toml"]')) == ["a\nb"]


INCLUDE = 'include = ["c.toml"]\n'
STEP = '[steps.s]\nrun = "x"\n'


@pytest.mark.parametrize(
    ("own", "shared", "message"),
    [
        (INCLUDE, STEP + "retrys = 1", "c.toml:3: steps.s.retrys: unknown key 'retrys'; did you mean 'retries'? (incl"),
        (INCLUDE + "[steps.s]\nlog = 'a'", STEP + "gpus = '0;;'", "c.toml:3: steps.s.gpus: '0;;' is not a GPU list"),
        (INCLUDE + "[steps.s]\n\n\nrun = '{{ v }}'", STEP, "m.toml:5: steps.s.run: unknown name 'v'"),
        (INCLUDE + "[steps.t]\nlog = 'a'", STEP, "m.toml:2: steps.t: `run` is missing"),
        (INCLUDE, STEP + "log = oops", "c.toml:3: broken TOML"),
        (INCLUDE, STEP.encode("utf-16"), "c.toml:1: this is UTF-16"),
        (INCLUDE, "#" * 10_000_001, "m.toml:1: include: c.toml: a matrix file may hold 10 MB"),
        (
            'include = [\n"c.toml",\n"cc.toml"]',
            STEP,
            "m.toml:3: include: cc.toml: cannot read it: No such file or directory; did you mean 'c.toml'?",
        ),
        (INCLUDE, '#\ninclude = ["m.toml"]', "c.toml:2: include: a cycle: m.toml -> c.toml -> m.toml"),
        ('include = ["./m.toml"]', "", "m.toml:1: include: a cycle: m.toml -> m.toml"),
        ('include = ["."]', "", "m.toml:1: include: . is not a file"),
        ('include = ["\\u0000"]', "", "m.toml:1: include: '\\x00' is not a path"),
        ('include = "c.toml"', "", "m.toml:1: include: expected a list"),
        ('includes = ["c.toml"]', "", "m.toml:1: includes: unknown key 'includes'; did you mean 'include'?"),
        (STEP + INCLUDE, "", "m.toml:3: steps.s.include: unknown key 'include'; move it above the first [table]"),
        (INCLUDE + "[steps.t]\nextend = 's'", STEP, "m.toml:3: steps.t.extend: unknown key 'extend'; did you mean 'ex"),
        (INCLUDE + "[steps.t]\nextends = 'ss'", STEP, "m.toml:3: steps.t.extends: unknown step 'ss'; did you mean 's'"),
        (INCLUDE + "[steps.t]\nextends = ['s']", STEP, "m.toml:3: steps.t.extends: expected text"),
        (INCLUDE + "[steps.s]\nextends = 's'", STEP, "m.toml:3: steps.s.extends: a cycle: s -> s"),
        (
            INCLUDE + "axes.a = [1]\n[steps.t]\nextends = 's'\nover = []",
            "[steps.s]\nrun = [\n'x',\n'{{ a }}']",
            "c.toml:4: steps.t.run: 'a' is not known to this step here",
        ),
        (
            "steps.s0.run = 'x'\n" + "".join(f"steps.s{n + 1}.extends = 's{n}'\n" for n in range(30)),
            "",
            "m.toml:22: steps.s21.extends: steps may extend each other at most 20 deep",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_names_the_file_and_line_that_hold_it(project, own, shared, message):
    project.write("m.toml", own)
    project.write("c.toml", shared)
    assert error_of("m.toml").startswith(message)


def test_steps_extend_in_chains_and_in_any_order_and_share_their_faults_once(project):
    text = """
        [steps.c]
        extends = "b"
        needs = []
        [steps.b]
        extends = "a"
        needs = ["a"]
        cwd = "there"
        [steps.a]
        run = "echo {{ job.id }}"
    """
    jobs = [(job.command, job.cwd, job.needs) for job in tipc.load(project.write("m.toml", text)).plan()]
    assert jobs == [("echo m:c", "there", ()), ("echo m:a", ".", ()), ("echo m:b", "there", ("m:a",))]
    with pytest.raises(tipc.MatrixError) as caught:
        tipc.load(project.write("m.toml", text.replace("job.id", "typo")))
    assert [fault.line for fault in caught.value.faults] == [9]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('a = oops "\ninclude = [  # "no.toml"\n  "c.toml",\n  \'sub/d.toml\',\n]\n[steps', ["c.toml", "sub/d.toml"]),
        ('\ufeffinclude = ["c.toml"\r\nname = "other.toml"', ["c.toml"]),
        ('[tool.hatch]\ninclude = ["c.toml"]', []),
        ('# include = ["c.toml"]', []),
        ('include = ["back.toml"]', ["c.toml"]),
    ],
)
def test_a_folder_search_can_tell_what_even_a_broken_file_includes(project, text, names):
    project.write("back.toml", 'include = ["m.toml", "c.toml"]')
    assert included_files(str(project.write("m.toml", text))) == set(map(os.path.realpath, names))


def test_another_source_for_a_metric_or_another_way_to_ask_for_cards_replaces_the_inherited_one(project):
    project.write("common.toml", 'steps.a = { run = ":", gpus = "3", metrics.v = { file = "m", key = "k", min = 1 } }')
    steps = 'steps.a.metrics.v.key = "other"\nsteps.b = { extends = "a", gpu_count = 2, metrics.v.label = "v" }'
    a, b = tipc.load(project.write("m.toml", f'include = ["common.toml"]\n{steps}')).plan()
    assert [(each.file, each.key, each.label, each.min) for each in (*a.rules.metrics, *b.rules.metrics)] == [
        ("m", "other", None, 1),
        (None, None, "v", 1),
    ]
    assert (a.gpus.cards, b.width) == (("3",), 2)
