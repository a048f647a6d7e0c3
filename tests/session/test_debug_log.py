"""The loggers under "tipc" tell what a run did, and never show a secret."""

import logging

import pytest

import tipc
from tipc.session.debug import debug_listeners


@pytest.fixture(autouse=True)
def debugging(project, caplog):
    caplog.set_level(logging.DEBUG, "tipc")


def test_it_tells_the_stages_the_capacity_and_each_job(caplog):
    matrix = tipc.Matrix(steps={"good": tipc.Step(run="true"), "bad": tipc.Step(run="exit 3", retries=1)})
    good, bad = (job.id for job in tipc.run(matrix, jobs=2).jobs)
    stages = [text for text in caplog.messages if text.startswith("stage ")]
    assert (stages[0], stages[-1]) == ("stage open_executor", "stage record_results")
    for text in ("slots=2", f"{good} ended as passed", f"{bad} will be retried", f"{bad} started attempt 2"):
        assert text in caplog.text
    caplog.clear()
    tipc.run(matrix, resume=True)
    for text in (f"{good} can be reused", f"{good} was reused", f"{bad} cannot be reused: "):
        assert text in caplog.text


def test_it_masks_the_secrets_of_jobs(caplog, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "hidden-in-environment")
    step = tipc.Step(run="echo hidden-in-environment {{ password }} --token hidden-{{ n }}-in-command; false")
    tipc.run(tipc.Matrix(vars={"password": "hidden-in-var"}, axes={"n": [1, 2]}, steps={"a": step}))
    assert "echo *** *** --token ***" in caplog.text
    assert "hidden" not in caplog.text


def test_it_masks_the_commands_that_go_to_slurm(project, caplog, monkeypatch):
    programs = project.root / "bin"
    programs.mkdir()
    for name in ("srun", "squeue", "scancel"):
        (programs / name).write_text('#!/bin/sh\necho "refused $*" >&2; exit 1\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    matrix = tipc.Matrix(steps={"a": tipc.Step(run="true")})
    with pytest.raises(tipc.TipcError, match="refuses the jobs"):
        tipc.run(matrix, executor="slurm", executor_options=["--export=ALL,HUB_TOKEN=hidden-in-option"])
    assert "running srun " in caplog.text and "srun exited with 1: refused" in caplog.text
    assert "HUB_TOKEN=***" in caplog.text
    assert "hidden" not in caplog.text


def test_nothing_listens_to_the_jobs_while_it_is_off(caplog):
    caplog.set_level(logging.INFO, "tipc")
    assert debug_listeners() == []
