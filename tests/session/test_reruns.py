"""`--failed`, remembered settings, the rerun line, clean-ups under selectors, `--since`, and `tipc clean`."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from support import TIPC

import tipc

TWO = 'axes.m = ["a", "b"]\nvars.n = 1\n[steps.s]\nover = ["m"]\nrun = "test -e {{ m }}{{ n }}"\n'
SIZES = 'axes.size = [1]\nvars.n = 1\n[steps.s]\nover = ["size"]\nrun = "test {{ size * n }} = 1"\n'
NO_HISTORY = {"TIPC_HISTORY": os.devnull}


def ids(project, *arguments, env=None):
    return [job["id"] for job in project.plan("m.toml", *arguments, env=env)]


def test_failed_outlasts_smaller_runs_until_the_job_passes(project):
    project.write("m.toml", TWO)
    project.tipc("run", "m.toml", status=1)
    project.write("a1", "")
    project.tipc("run", "m.toml", "--only", "m:s:m=a")
    assert ids(project, "--failed") == ["m:s:m=b"]
    project.tipc("run", "m.toml", "--failed", "--where", "m == 'a'", status=2)
    project.tipc("run", "m.toml", "--failed", status=1)
    project.write("b1", "")
    project.tipc("run", "m.toml", "--failed")
    assert "none ran" in project.tipc("run", "m.toml", "--failed").stderr


@pytest.mark.parametrize("env", [{}, NO_HISTORY])
def test_failed_takes_cancelled_jobs(project, env):
    project.write("m.toml", TWO)
    project.tipc("run", "m.toml", "--fail-fast", status=1, env=env)
    assert ids(project, "--failed", env=env) == ["m:s:m=a", "m:s:m=b"]


def test_failed_does_not_pass_while_a_failure_with_other_settings_is_left(project):
    project.write("m.toml", TWO)
    project.tipc("run", "m.toml", "--only", "m:s:m=a", "--set", "n=2", status=1)
    project.tipc("run", "m.toml", "--only", "m:s:m=b", status=1)
    project.write("a1", ""), project.write("b1", "")
    assert "other settings" in project.tipc("run", "m.toml", "--failed", status=1).stderr
    assert "--set n=2" in project.tipc("run", "m.toml", "--failed", status=1).stderr
    project.write("a2", "")
    project.tipc("run", "m.toml", "--failed")


def test_a_job_that_left_the_plan_counts_only_until_the_next_run(project):
    project.write("m.toml", TWO), project.write("a1", "")
    project.tipc("run", "m.toml", status=1)
    project.write("m.toml", TWO.replace(', "b"', ""))
    project.tipc("run", "m.toml", "--failed", status=2)
    project.tipc("run", "m.toml")
    assert "m:s:m=b" in project.tipc("run", "m.toml", "--failed").stderr


@pytest.mark.parametrize("env", [{}, NO_HISTORY])
@pytest.mark.parametrize("way", [["--resume"], ["--failed"], ["--resume", "run"], ["--failed", "run"]])
def test_a_rerun_takes_the_settings_again_and_a_new_one_replaces_its_namesake(project, way, env):
    project.write("m.toml", SIZES)
    project.tipc("run", "m.toml", "--set", "size=2", "--set", "n=3", "--out", "run", status=1, env=env)
    said = project.tipc("run", "m.toml", *way, "--only", "m:s:size=2", status=1, env=env).stderr
    assert "--set size=2 --set n=3" in said
    assert "test 10 = 1" in project.tipc("run", "m.toml", *way, "--set", "n=5", "--dry-run", env=env).stdout


def test_a_matrix_that_loads_only_with_its_settings_is_found(project):
    project.write("m.toml", 'vars.n = { env = "NOT_SET" }\nsteps.s.run = "test {{ n }} = 1"')
    project.tipc("run", "m.toml", "--set", "n=2", "--append", "s=-a 1", "--ignore-env", "X*", status=1)
    assert project.plan("m.toml", "--failed")[0]["command"] == "test 2 = 1 -a 1"
    assert "--ignore-env 'X*'" in project.tipc("run", "m.toml", "--resume", status=1).stderr


def test_a_setting_for_another_matrix_does_not_stop_a_rerun(project):
    project.write("other.toml", TWO), project.write("m.toml", 'steps.s.run = "false"')
    project.tipc("run", "m.toml", "other.toml", "--set", "n=2", status=1)
    project.tipc("run", "m.toml", "--resume", status=1)
    assert "--set n=2" in project.tipc("run", "other.toml", "--resume", status=1).stderr


def test_the_command_line_takes_the_settings_of_a_library_run(project):
    project.write("m.toml", SIZES)
    assert not tipc.run(tipc.load("m.toml", set={"n": 2}), ignore_env="X*").ok
    project.tipc("run", "m.toml", "--failed", status=1)


@pytest.mark.parametrize("way", ["--resume", "--failed"])
def test_an_earlier_release_shows_its_settings_in_its_rerun_lines(project, way):
    project.write("m.toml", SIZES)
    project.tipc("run", "m.toml", "--set", "n=2", "--out", "run", status=1, env=NO_HISTORY)
    header, *rest = project.journal()
    del header["settings"]
    project.write("run/results.jsonl", "".join(f"{json.dumps(line)}\n" for line in [header, *rest]))
    project.tipc("run", "m.toml", way, "run", status=1)


@pytest.mark.parametrize(("name", "command"), [("token", "false {{ token }}"), ("t", "false --token {{ t }}")])
@pytest.mark.parametrize("way", ["--resume", "--failed"])
def test_a_secret_setting_is_not_stored_and_is_asked_for(project, name, command, way):
    project.write("m.toml", f'vars.{name} = ""\nsteps.s.run = "{command}"')
    project.tipc("run", "m.toml", "--set", f"{name}=made-up-value", status=1)
    assert not any(b"made-up-value" in path.read_bytes() for path in Path(".tipc").rglob("*") if path.is_file())
    assert f"--set {name}" in project.tipc("run", "m.toml", way, status=2).stderr
    assert f"--set {name}" in project.tipc("run", "m.toml", "--set", f"{name}=***", status=2).stderr
    project.tipc("run", "m.toml", way, "--set", f"{name}=made-up-value", status=1)


def test_the_rerun_line_has_the_variables_but_no_secret(project):
    project.write(
        "m.toml",
        """
        axes.size = { env = "SIZES", default = [1] }
        env = { A = "${WORDS:-x}", B = "$MY_TOKEN" }
        steps.s = { over = ["size"], run = 'echo "$A" > seen; false' }
        """,
    )
    env = {"SIZES": "7", "WORDS": "it's $two", "MY_TOKEN": "made-up-value"}
    project.tipc("run", "m.toml", "--out", "run", status=1, env=env)
    line = project.finished()["m:s:size=7"]["rerun"]
    assert "MY_TOKEN" not in line
    Path("seen").unlink()
    assert subprocess.run(line.replace("tipc", shlex.join(TIPC)), shell=True, capture_output=True).returncode == 1
    assert project.read("seen") == "it's $two\n"


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (["--only", "m:s:m=a"], ["m:up", "m:s:m=a", "m:each:m=a", "m:down", "m:last"]),
        (["--where", "m == 'b'"], ["m:up", "m:s:m=b", "m:each:m=b", "m:down", "m:last"]),
        (["--step", "other"], ["m:other", "m:last"]),
        (["--step", "each"], ["m:each:m=a", "m:each:m=b"]),
    ],
)
def test_a_selection_brings_just_its_own_clean_ups(project, selector, expected):
    project.write(
        "m.toml",
        """
        axes.m = ["a", "b"]
        steps.up = { over = [], run = "true" }
        steps.s = { over = ["m"], needs = ["up"], run = "true" }
        steps.other = { over = [], run = "true" }
        steps.each = { over = ["m"], after = ["s"], always = true, run = "true" }
        steps.down = { over = [], needs = ["up"], after = ["s"], always = true, run = "true" }
        steps.last = { over = [], always = true, run = "true" }
        """,
    )
    project.write("n.toml", 'steps.a.run = "true"\nsteps.tidy = { always = true, run = "true" }')
    assert ids(project, "n.toml", *selector) == expected


def test_clean_keeps_the_folders_that_kept_runs_point_to(project):
    project.write("m.toml", 'steps.s.run = "true"')
    first, second, third = (tipc.run(tipc.load("m.toml")).folder for _ in range(3))
    for user, origin in ((third, second), (tipc.run(tipc.load("m.toml"), out="run").folder, first)):
        lines = [{**line, "reused_from": str(origin.resolve())} for line in project.journal(user)]
        project.write(f"{user}/results.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))
    assert "reuses its results" in project.tipc("clean", "--keep", 1).stderr
    assert first.exists() and second.exists()
    project.tipc("clean", "--keep", 0)
    assert list(Path(".tipc/runs").iterdir()) == [first]


def test_since_selects_what_is_touched_and_what_follows(project):
    project.write(
        "m.toml",
        """
        axes.m = ["a", "b"]
        steps.train = { over = ["m"], run = "true", inputs = ["{{ m }}.py"] }
        steps.infer = { needs = ["train"], run = "true", inputs = ["infer.py"] }
        steps.tidy = { over = ["m"], after = ["infer"], always = true, run = "true", inputs = ["infer.py"] }
        """,
    )
    for name in ("a.py", "b.py", "infer.py"):
        project.write(name, "")
    for words in ("init -b main", "add .", "-c user.name=a -c user.email=a@b commit -m first"):
        subprocess.run(["git", *words.split()], check=True, capture_output=True)
    assert "no job is touched" in project.tipc("run", "m.toml", "--since", "main").stderr
    assert tipc.run(tipc.load("m.toml"), since="main").ok
    project.tipc("run", "m.toml", "--since", "", status=2)
    project.write("a.py", "1")
    expected = ["m:train:m=a", "m:infer:m=a", "m:tidy:m=a"]
    assert ids(project, "--since", "main") == ids(project, "--since", "main", "--step", "infer") == expected
    assert ids(project, "--since", "main", "--shard", "1/2") == expected
    assert ids(project, "--since", "main", "--shard", "2/2") == []
    assert [job.id for job in tipc.load("m.toml").plan(since="main")] == expected
    project.tipc("run", "m.toml", "--since", "main", "--out", "run")
    assert project.journal()[0]["selections"][0]["since"] == "main"
    project.tipc("run", "m.toml", "--resume")
    assert len(project.statuses()) == 6
