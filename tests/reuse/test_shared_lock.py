"""Matrices with one `lock` share files, so a resumed job must not be left with another matrix's output."""

import pytest


def test_a_job_does_not_resume_on_what_another_matrix_with_its_lock_wrote(project):
    for name in "ab":
        project.write(
            f"{name}.toml",
            f"""
            lock = "model"
            steps.train.run = "echo {name} > weights"
            steps.infer.needs = ["train"]
            steps.infer.run = "(test {name} = b || ! mkdir tried) && echo {name}:$(cat weights) >> used"
            """,
        )
    project.tipc("run", "a.toml", "b.toml", "--out", "run", status=1)
    project.tipc("run", "a.toml", "b.toml", "--resume", "run")
    assert project.read("used").split() == ["b:b", "a:a"]


@pytest.mark.parametrize("way", [["--changed"], ["--resume", "run"]])
@pytest.mark.parametrize("has_other_run", [False, True])
def test_a_matrix_that_runs_alone_trains_again_only_if_another_has_run_since(project, way, has_other_run):
    for name in "ab":
        project.write(
            f"{name}.toml",
            f"""
            lock = "model"
            steps.train.run = "echo {name} > weights; echo {name} >> trained"
            steps.infer.needs = ["train"]
            steps.infer.run = "test {name} = b || ! mkdir tried"
            """,
        )
    project.tipc("run", "a.toml", "--out", "run", status=1)
    if has_other_run:
        project.tipc("run", "b.toml")
    project.tipc("run", "a.toml", *way)
    assert project.read("trained").split() == (["a", "b", "a"] if has_other_run else ["a"])
