"""Beside a failure, every report says how the environment differs from that of the last good run."""

import json

from installs import install, make_venv

MATRIX = "axes.n = [1, 2, 3]\nsteps.s.run = 'test $DTYPE = float32'"


def test_every_report_names_the_differences_once_and_shows_no_value(project):
    project.write("m.toml", MATRIX)
    install(make_venv("venv"), "1.4")
    project.tipc("run", "m.toml", env={"DTYPE": "float32", "TIPC_MACHINE": "old"})
    install("venv", "2.7")
    env = {"DTYPE": "bfloat16", "TIPC_MACHINE": "<new>"}
    changes = ["machine old -> <new>", "fw 1.4 -> 2.7", "DTYPE differs"]
    summary = project.tipc("run", "m.toml", "--out", "run", env=env, status=1).stdout
    assert f"since the last good run of these 3: {', '.join(changes)}\n" in summary
    reports = {
        style: project.tipc("report", "--format", style).stdout for style in ("markdown", "junit", "html", "json")
    }
    assert reports["markdown"].count("`machine old -> <new>`, `fw 1.4 -> 2.7`, `DTYPE differs`") == 1
    assert reports["junit"].count("fw 1.4 -&gt; 2.7") == 3
    assert reports["html"].count("fw 1.4 -> 2.7") == 1
    assert [each["changes"] for each in json.loads(reports["json"])["news"]] == [changes] * 3
    assert "bfloat16" not in "".join([summary, project.read("run/results.jsonl"), *reports.values()])
    assert project.read("run/results.jsonl").count('"fw"') == 1


def test_merged_shards_are_compared_with_the_last_pass_and_a_long_list_is_cut(project):
    project.write("m.toml", MATRIX)
    project.tipc("run", "m.toml", env={"DTYPE": "float32"})
    env = {"DTYPE": "bfloat16"} | {f"EXTRA_{number}": "1" for number in range(12)}
    project.tipc("run", "m.toml", env=env, status=1)
    for shard in (1, 2):
        project.tipc("run", "m.toml", "--shard", f"{shard}/2", "--out", f"shards/{shard}", env=env, status=1)
    [line] = [line for line in project.tipc("report", "shards").stdout.splitlines() if "last good run" in line]
    assert "of these 3: DTYPE differs, EXTRA_0 differs" in line
    assert line.endswith(", and 3 more")


def test_nothing_is_said_where_the_environment_is_the_same(project):
    project.write("m.toml", "steps.s.run = 'mkdir once'")
    project.tipc("run", "m.toml")
    summary = project.tipc("run", "m.toml", status=1).stdout
    assert "new failures" in summary
    assert "since the last good run" not in summary
