"""matrices/zoo: several models that share one file."""

import shutil
import sys

from support import REPOSITORY


def test_each_model_runs_the_shared_steps_with_its_own_values(project):
    shutil.copytree(REPOSITORY / "matrices", "matrices", ignore=shutil.ignore_patterns("__pycache__"))
    project.tipc("run", "matrices/zoo/models", "quick", "--python", sys.executable, "--out", "run", "-j", 2)
    jobs = {job_id.removeprefix("matrices/zoo/models/"): job for job_id, job in project.finished().items()}

    steps = [job["step"] for job in jobs.values() if job["status"] == "passed"]
    assert [steps.count(step) for step in ("train", "infer", "infer_int8")] == [5, 5, 2]
    assert "--model_type=narrow --use_custom_relu=True" in jobs["leaky:train:optimizer=adam"]["command"]
    assert jobs["wide:infer_int8:optimizer=sgd"]["metrics"]["accuracy"] > 0.85

    full = project.plan("matrices/zoo/models", "full", "--step", "train", "--where", "optimizer == 'adam'")
    assert [job["command"].split("--epochs=")[1].split()[0] for job in full] == ["20", "40", "20"]
