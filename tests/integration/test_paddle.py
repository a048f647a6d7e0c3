"""A legacy config in PaddleOCR's layout, on real Paddle. Run these through .ci/offline."""

import shutil
import sys
from pathlib import Path

import pytest
from support import is_alive

CONFIG = "train_infer_python.txt"
OUTPUT = "test_tipc/output/circle_net/lite_train_lite_infer"


@pytest.fixture
def repository(project):
    shutil.copytree(Path(__file__).with_name("paddle_repo"), project.root, dirs_exist_ok=True)
    return project


def run(repository, out, *arguments, status=0):
    mode = "lite_train_lite_infer"
    repository.tipc("run", CONFIG, mode, "--python", sys.executable, "--out", out, *arguments, status=status)
    return list(repository.finished(out).values())


def test_train_export_and_infer_then_broken_training_blocks_the_rest(repository):
    jobs = run(repository, "good", "--cpu")

    assert [job["step"] for job in jobs] == ["train", "export", "infer_cpu", "infer_cpu"]
    assert {job["status"] for job in jobs} == {"passed"}
    for job in jobs[2:]:
        assert "inside=[1, 0, 1, 0, 1, 0]" in repository.read(f"good/{job['log']}")
    assert repository.read(f"{OUTPUT}/results_python.log").count("Run successfully") == 4

    [checkpoint] = (repository.root / OUTPUT).glob("*/latest.pdparams")
    old_files = {path: path.stat().st_mtime_ns for path in checkpoint.parent.iterdir()}
    repository.write("circle.toml", repository.read("circle.toml").replace("0.05", '"fast"'))
    jobs = run(repository, "broken", "--cpu", status=1)

    assert [job["status"] for job in jobs] == ["failed", "blocked", "blocked", "blocked"]
    assert "TypeError" in repository.read(f"broken/{jobs[0]['log']}")
    assert {path: path.stat().st_mtime_ns for path in checkpoint.parent.iterdir()} == old_files

    # The old checkpoint still exports, so only the block kept that step from passing.
    repository.write("export.toml", f"steps.export.run = '''{jobs[1]['command']}'''")
    repository.tipc("run", "export.toml")


def test_a_timeout_ends_the_workers_of_paddles_launcher(repository):
    """The launcher takes card numbers on trust, so it starts two workers where there is no card."""
    repository.write(CONFIG, repository.read(CONFIG).replace("norm_train:train.py", "norm_train:stuck_worker.py"))
    two_cards = ("--step", "train", "--where", "gpu == '0,1'")
    [job] = run(repository, "run", *two_cards, "--timeout", 20, "--grace", 1, status=1)

    assert "paddle.distributed.launch --gpus=0,1" in job["command"]
    assert job["status"] == "timeout"
    for rank in (0, 1):
        pid, session, launcher_session = repository.read(f"worker-{rank}").split()
        assert session != launcher_session
        assert not is_alive(pid)
