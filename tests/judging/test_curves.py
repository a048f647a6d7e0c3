"""`take = "curve"`: every point is held to the reference's."""

import json

import pytest

BF16 = "m:s:p=bf16"


def matrix(project, keys='within = "2%"', more="", run="cat {{ p }}.log", source='label = "loss"'):
    lines = ["[axes]", 'p = ["fp32", "bf16"]', "[steps.s]", f"run = '{run}'", 'against = { p = "fp32" }', more]
    project.write("m.toml", "\n".join([*lines, f'metrics.loss = {{ {source}, take = "curve", {keys} }}']))


def losses(project, name, values):
    project.write(f"{name}.log", "".join(f"loss: {value}\n" for value in str(values).split()))


def judged(project, ours, theirs="4 3 2 1", **keys):
    matrix(project, **keys)
    losses(project, "fp32", theirs), losses(project, "bf16", ours)
    project.tipc("run", "m.toml", "--out", "run", status=None)
    return project.finished()[BF16]


@pytest.mark.parametrize(
    ("ours", "reason"),
    [
        ("4.08 3 1.96 1", ""),
        ("4 3.3 2.5 1", "loss at point 2 is 3.3, 10% above the 3 of p=fp32, so not within 2% (at 2 of 4 points)"),
        ("4 3 2", "loss at point 4 is missing, as it has 3 points and p=fp32 has 4"),
        ("4 3 2 1 1", "loss at point 5 has no match, as it has 5 points and p=fp32 has 4"),
        ("4 nan 2 1", "loss at point 2 is nan, which is not a number"),
        ("4 3 -inf 1", "loss at point 3 is -inf, which is not a number"),
        ("4 3 None 1", "loss at point 3 cannot be read from 'loss: None': it is not one number"),
        ("", "loss was not found: no line has a number after 'loss' and a = or :"),
    ],
)
def test_a_failure_names_the_first_point(project, ours, reason):
    job = judged(project, ours)
    assert (job["status"], job["reason"]) == ("failed" if reason else "passed", reason)


@pytest.mark.parametrize(
    ("keys", "ours", "reason"),
    [
        ("within = 0, skip = 1", "nan 3 2 1", ""),
        ("within = 0, skip = 1", "4 3 9 1", "loss at point 2 (value 3, counting the 1 skipped) is 9"),
        ('within = 0, better = "lower"', "3 2 1 0", ""),
        ('within = 0, better = "lower"', "3 4 1 0", "loss at point 2 is 4"),
        ("max = 5", "4 6 2 1", "loss at point 2 is 6, above the maximum 5"),
        ("max_ratio = 1.5", "6 3 4 1", "loss at point 3 is 4, 2 times the 2 of p=fp32, above the max_ratio 1.5"),
    ],
)
def test_the_other_keys_apply_to_each_point(project, keys, ours, reason):
    job = judged(project, ours, keys=keys)
    assert job["status"] == ("failed" if reason else "passed")
    assert job["reason"].startswith(reason)


@pytest.mark.parametrize(
    ("ours", "reason"),
    [("2s 1000ms", ""), ("2.5s 1s", "point 1 is 2500 ms, 25% above the 2000 ms"), ("2MB 1MB", "cannot be compared")],
)
def test_units_are_converted_to_the_references(project, ours, reason):
    job = judged(project, ours, "2000ms 1s")
    assert job["status"] == ("failed" if reason else "passed")
    assert reason in job["reason"]


@pytest.mark.parametrize(
    ("odd", "reason"), [("bf16", "loss at point 2 of repeat 2 is 9"), ("fp32", "the 9 of p=fp32 in repeat 2")]
)
def test_a_spike_in_one_repeat_is_not_outvoted(project, odd, reason):
    losses(project, "spike", "4 9 2 1")
    count = "echo >> {{ job.dir }}/n; n=$(wc -l < {{ job.dir }}/n)"
    run = f"{count}; if [ {{{{ p }}}}$n = {odd}2 ]; then cat spike.log; else cat fp32.log; fi"
    assert reason in judged(project, "", more="repeat = 3", run=run)["reason"]


def test_a_curve_that_nothing_checks_is_refused(project):
    matrix(project, 'better = "lower"')
    assert "nothing checks this curve" in project.tipc("run", "m.toml", status=2).stderr


def test_the_journal_has_the_last_point_and_the_length(project):
    values = " ".join(map(str, range(20_000, 0, -1)))
    job = judged(project, values, values)
    assert (job["status"], job["metrics"], job["curves"]) == ("passed", {"loss": 1}, {"loss": 20_000})
    assert len(json.dumps(job)) < 2000


@pytest.mark.parametrize("option", ["--resume", "--changed"])
def test_a_reused_reference_brings_its_curve_or_runs_again(project, option):
    matrix(project, more='inputs = "{{ p }}.log"')
    losses(project, "fp32", "4 3 2 1")

    def run(ours, *options, status):
        losses(project, "bf16", ours)
        project.tipc("run", "m.toml", *options, status=status)
        return json.loads(project.tipc("report", "--format", "json").stdout)["jobs"]

    run("4 9 2 1", status=1)
    reference, variant = run("4 3 9 1", option, status=1)
    assert reference["reused"]
    assert "point 3" in variant["reason"]
    project.tipc("clean", "--keep", "1")
    assert run("4 3 2 1", option, status=0)[0]["reused"]
    for path in project.root.glob(".tipc/runs/*/logs/*.curves.json"):
        path.write_text("{")
    assert not run("4 3 2 1.0", option, status=0)[0]["reused"]


def test_json_lines_give_a_curve(project):
    for name, middle in {"fp32": 2, "bf16": 5}.items():
        project.write(f"{name}.in", f'{{"loss": 3}}\n{{"acc": 1}}\n{{"loss": {middle}}}\n{{"loss": 1}}\n')
    source = 'file = "{{ job.dir }}/*.jsonl", key = "loss"'
    job = judged(project, "", source=source, run="cp {{ p }}.in {{ job.dir }}/a.jsonl")
    assert job["reason"].startswith("loss at point 2 is 5")


def test_several_files_make_no_curve(project):
    project.write("in", '{"loss": 3}')
    run = "cp in {{ job.dir }}/a.json; cp in {{ job.dir }}/b.json"
    job = judged(project, "", source='file = "{{ job.dir }}/*.json", key = "loss"', run=run)
    assert "a curve comes from one file, but the job wrote a.json and b.json" in job["reason"]


@pytest.mark.parametrize("end", ["nan", "inf", "None", "99"])
def test_a_drift_is_named_although_a_later_point_fails_by_itself(project, end):
    job = judged(project, f"4 3.3 {end} 1", keys='within = "2%", max = 50')
    assert job["status"] == "failed"
    own, drift = job["reason"].split("; ")
    assert own.startswith("loss at point 3") and drift.startswith("loss at point 2 is 3.3, 10% above")
