"""Tests `golden` and --update-golden."""

import json
import subprocess

import pytest
from support import run_steps

import tipc

METRICS = """
metrics.loss = { label = "loss", take = "curve", within = "2%" }
metrics.acc = { label = "acc", within = 0.01, min = 0.5 }
metrics.seconds = { label = "seconds" }
"""
OUTPUT = "loss: 4.000\nloss: 0.30000\nloss: 1e-05\nacc: 0.9\nseconds: 7\n"
GOLDEN = '{\n  "acc": 0.9,\n  "loss": [\n    4.0,\n    0.3,\n    1e-05\n  ]\n}\n'
TWO = '[axes]\np = ["fp32", "bf16"]\n[steps.s]\nrun = "cat {{ p }}"\n'
AGREE = '[steps.s]\nrun = "cp out y.txt"\nagree = { file = "y.txt", with = "golden/y.txt" }\n'


@pytest.fixture
def one(project):
    project.write("m.toml", f'[steps.s]\nrun = "cat out"\ninputs = "out"\ngolden = "golden/s.json"{METRICS}')
    project.write("out", OUTPUT)
    return project


def run(project, *options, status=0):
    project.tipc("run", "m.toml", *options, status=status)
    return json.loads(project.tipc("report", "--format", "json").stdout)["jobs"]


def test_only_the_option_writes_the_file(one):
    assert (
        run(one, status=1)[0]["reason"] == "golden: golden/s.json does not exist; run with --update-golden to write it"
    )
    assert not (one.root / "golden").exists()
    run(one, "--update-golden"), run(one)
    one.write("out", OUTPUT.replace("0.30000", "0.6").replace("0.9", "0.8"))
    reason = run(one, status=1)[0]["reason"]
    assert "loss at point 2 is 0.6, 100% above the 0.3 of golden/s.json" in reason
    assert "acc is 0.8, 0.1 below the 0.9 of golden/s.json" in reason
    assert {path.name: path.read_text() for path in (one.root / "golden").iterdir()} == {"s.json": GOLDEN}


@pytest.mark.parametrize("change", [("0.9", "0.4"), ("4.000", "nan"), ("acc", "top1")])
def test_a_job_that_fails_otherwise_writes_nothing(one, change):
    one.write("golden/s.json", "as before")
    one.write("out", OUTPUT.replace(*change))
    run(one, "--update-golden", status=1)
    assert one.read("golden/s.json") == "as before"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("<<<<<<< HEAD\n", "is not valid JSON"),
        ("[1]", "is not one JSON object"),
        ("{}", "has no curve for loss"),
        ('{"loss": [], "acc": 0.9}', "has no curve for loss"),
        ('{"loss": [4, NaN, 1e-5], "acc": 0.9}', "has NaN for loss, not a number"),
        ('{"loss": [4, "3 ms"], "acc": 0.9}', "has units for loss that do not go together"),
        ('{"loss": [4, 0.3, 1e-5], "acc": [0.9]}', "has no single value for acc"),
    ],
)
def test_a_broken_file_fails(one, content, reason):
    one.write("golden/s.json", content)
    assert reason in run(one, status=1)[0]["reason"]


@pytest.mark.parametrize("option", ["--resume", "--changed"])
def test_reuse_skips_neither_an_update_nor_a_changed_file(one, option):
    one.write("golden/s.json", GOLDEN.replace("0.9", "0.905"))
    run(one)
    assert run(one, option)[0]["reused"]
    run(one, option, "--update-golden")
    assert one.read("golden/s.json") == GOLDEN
    assert not run(one, option)[0]["reused"]
    one.write("golden/s.json", GOLDEN.replace("0.3", "0.2"))
    run(one, option, status=1)


@pytest.mark.parametrize(("first", "later"), [("1.5 s", "1500 ms"), ("250W", "250W"), ("2e-07 s/it", "5e6 it/s")])
def test_units_are_stored(project, first, later):
    def passes(value, **options):
        step = tipc.Step(f"echo t: {value}", golden="g.json", metrics={"t": {"label": "t", "within": 0}})
        return run_steps({"s": step}, **options).ok

    assert passes(first, update_golden=True)
    assert json.loads(project.read("g.json")) == {"t": first}
    assert passes(later)
    assert not passes("3 MB")


def test_with_a_reference_too_a_job_is_held_to_both(project):
    metrics = 'metrics.x = { label = "x", within = 1 }\nmetrics.ips = { label = "ips", min_ratio = 2 }'
    project.write("m.toml", TWO + 'against = { p = "fp32" }\ngolden = "{{ p }}.json"\n' + metrics)
    project.write("fp32", "x: 5 ips: 1"), project.write("bf16", "x: 7 ips: 2")
    run(project, "--update-golden", status=1)
    assert [path.name for path in project.root.glob("*.json")] == ["fp32.json"]
    project.write("bf16", "x: 6 ips: 2")
    run(project, "--update-golden"), run(project)
    project.write("bf16", "x: 4 ips: 2")
    assert "below the 6 of bf16.json" in run(project, status=1)[1]["reason"]
    project.write("fp32", "x: 3 ips: 1")
    assert "below the 5 of fp32.json" in run(project, status=1)[0]["reason"]


def test_jobs_may_share_a_file_but_only_one_writes_it(project):
    project.write("m.toml", TWO + 'golden = "g.json"\nmetrics.x = { label = "x", within = 1 }')
    project.write("fp32", "x: 5"), project.write("bf16", "x: 6")
    for options in ([], ["--shard", "1/2"]):
        said = project.tipc("run", "m.toml", "--update-golden", *options, status=2).stderr
        assert "m:s:p=fp32 and m:s:p=bf16 would both write g.json" in said
    run(project, "--update-golden", "--only", "m:s:p=fp32"), run(project)
    assert json.loads(project.read("g.json")) == {"x": 5}


def test_repeats_that_differ_make_no_golden_curve(project):
    metrics = {"x": {"label": "x", "take": "curve", "within": 0}}
    step = tipc.Step("echo >> n; echo x: $(wc -l < n)", golden="g.json", repeat=2, metrics=metrics)
    assert "x at point 1 of repeat 1 is 1" in run_steps({"s": step}, update_golden=True).jobs[0].reason
    assert not (project.root / "g.json").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('golden = "g.json"', "no metric is held to this file"),
        ('golden = "g.json"\nmetrics.x = { label = "x", min = 1 }', "no metric is held to this file"),
        ('golden = ""\nmetrics.x = { label = "x", within = 1 }', "nothing to be compared with"),
        ('golden = "g.json"\nmetrics.x = { file = "g.json", key = "x", within = 1 }', "the job writes g.json itself"),
        ('golden = "{{ job.dir }}/g.json"\nmetrics.x = { label = "x", within = 1 }', "'job.dir' is not known"),
        ("", "no selected job has a `golden` file"),
        ('creates = "a"\n[steps.t]\nrun = "true"\nagree = { file = "y", with = "a/y" }', "a/y is no stored file"),
    ],
)
def test_what_would_check_nothing_is_refused(project, keys, message):
    project.write("m.toml", f'[steps.s]\nrun = "true"\n{keys}')
    assert message in project.tipc("run", "m.toml", "--update-golden", status=2).stderr


def test_the_option_writes_with_files_too(project):
    project.write("m.toml", AGREE), project.write("out", "1 2\n")
    assert "--update-golden" in run(project, status=1)[0]["reason"]
    run(project, "--update-golden"), run(project)
    project.write("out", "1 3\n")
    run(project, status=1), run(project, "--update-golden")
    project.write("out", "1 nan\n")
    run(project, "--update-golden", status=1)
    assert project.read("golden/y.txt") == "1 3\n"


def test_the_file_of_a_needed_job_is_compared_and_not_replaced(one):
    steps = """
        [steps.a]
        run = "echo 1 > {{ job.dir }}/y"
        [steps.b]
        needs = ["a"]
        run = "echo 2 > y"
        agree = { file = "y", with = "{{ needs.a.dir }}/y" }
    """
    one.write("m.toml", one.read("m.toml") + steps)
    assert [job["status"] for job in run(one, "--update-golden", status=1)] == ["passed", "passed", "failed"]


def test_a_file_that_cannot_be_written_fails_the_job(one):
    one.write("golden", "a file in the folder's place")
    assert "golden/s.json cannot be written" in run(one, "--update-golden", status=1)[0]["reason"]


def test_since_selects_a_job_whose_file_has_changed(one):
    one.write("golden/s.json", GOLDEN)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    assert one.plan("m.toml", "--since", "HEAD") == []
    one.write("golden/s.json", "{}")
    assert [job["id"] for job in one.plan("m.toml", "--since", "HEAD")] == ["m:s"]


def test_a_drift_from_the_golden_curve_is_named_although_it_ends_in_nan(one):
    one.write("golden/s.json", GOLDEN)
    one.write("out", OUTPUT.replace("0.30000", "0.6").replace("1e-05", "nan"))
    assert "loss at point 2 is 0.6" in run(one, status=1)[0]["reason"]


def test_steps_that_share_a_file_keep_each_others_metrics(project):
    step = 'steps.X = { run = "echo X: 1", golden = "g.json", metrics.X = { label = "X", within = 0 } }\n'
    project.write("m.toml", step.replace("X", "loss") + step.replace("X", "acc"))
    run(project, "--update-golden", "--only", "m:loss"), run(project, "--update-golden", "--only", "m:acc")
    assert json.loads(project.read("g.json")) == {"acc": 1, "loss": 1}
