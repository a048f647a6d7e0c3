"""What is refused before any engine is contacted. These pass whether or not Slurm and Ray are installed."""

import os
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def matrix(project, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("PATH", str(project.root / "no programs"))
    project.write("m.toml", 'steps.a.run = "echo > ran"')
    yield
    assert [path.name for path in project.root.iterdir()] == ["m.toml"]


def refusal(project, *arguments, env=None):
    return project.tipc("run", "m.toml", *arguments, env=env, status=2).stderr


def test_missing_slurm(project):
    assert "cannot find srun" in refusal(project, "--executor", "slurm")


def test_a_cluster_has_no_terminal_for_a_job(project):
    for executor in ("slurm", "ray"):
        assert "--interactive needs this machine's" in refusal(project, "--executor", executor, "--interactive")


def test_missing_ray():
    without_ray = "import sys; sys.modules['ray'] = None; from tipc.cli import main; main()"
    words = [sys.executable, "-c", without_ray, "run", "m.toml", "--executor", "ray"]
    done = subprocess.run(words, capture_output=True, text=True, env={**os.environ, "RAY_ADDRESS": "auto"})
    assert done.returncode == 2
    assert done.stderr.startswith("tipc: error:") and "tipc[ray]" in done.stderr


def test_unset_ray_address(project):
    assert "set RAY_ADDRESS" in refusal(project, "--executor", "ray")


@pytest.mark.parametrize("address", ["local", "ray://localhost:10001", "http://localhost:8265", "localhost:99999"])
def test_an_address_that_is_not_a_head(project, address):
    assert f"cannot join RAY_ADDRESS={address}" in refusal(project, "--executor", "ray", env={"RAY_ADDRESS": address})


@pytest.mark.parametrize(
    ("executor", "option", "complaint"),
    [
        ("local", "--partition=gpu", "is for a cluster"),
        ("slurm", "gpu", "not an option of srun"),
        ("slurm", "--ntasks=4", "its own setting for --ntasks"),
        ("slurm", "--job-name=mine", "its own setting for --job-name"),
        ("slurm", "--gres=gpu:a100:2", "its own count of cards"),
        ("ray", "--partition=gpu", "Ray takes --num-cpus"),
        ("ray", "--num-cpus=-1", "cannot use"),
        ("ray", '--resources={"GPU": 1}', "cannot use"),
        ("ray", "--port=70000", "cannot use"),
    ],
)
def test_bad_executor_options(project, executor, option, complaint):
    assert complaint in refusal(project, "--executor", executor, f"--executor-option={option}")
