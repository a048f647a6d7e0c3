"""tipc, installed as its users would install it, runs the main job from outside the checkout."""

import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_converts_and_reports(project, source):
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", "dist", REPOSITORY)
        [requirement] = project.root.glob("dist/*.whl")
    else:
        requirement = f"git+{REPOSITORY.as_uri()}"
    call(sys.executable, "-m", "venv", "venv")
    call("venv/bin/pip", "install", requirement)
    shutil.copytree(REPOSITORY / "matrices/demo", "matrices/demo")

    summary = call("venv/bin/tipc", "run", "matrices/demo/matrix.txt", "lite_train_lite_infer", "--out", "run")
    assert "PASSED" in summary
    assert set(project.statuses().values()) == {"passed"}
    assert project.read("test_tipc/extra_output/results_python.log").count("Run successfully") == len(
        project.finished()
    )
    call("venv/bin/tipc", "convert", "matrices/demo/matrix.txt", "-o", "converted.toml")
    call("venv/bin/tipc", "run", "converted.toml", "lite_train_lite_infer", "--pairwise")
    assert "</html>" in call("venv/bin/tipc", "report", "--format", "html")

    project.write("program.py", 'import tipc\nok: bool = tipc.run(tipc.load("converted.toml"), jobs=2).ok\n')
    call(sys.executable, "-m", "mypy", "--strict", "--python-executable", "venv/bin/python", "program.py")
