"""The real installers, each of which leads Python to the checkout in a way of its own."""

import os
import subprocess
import sys

import pytest

import tipc
from tipc.commits.worktree import Worktree
from tipc.errors import TipcError

BACKENDS = {
    "setuptools": ("setuptools", "setuptools.build_meta"),
    "hatchling": ("hatchling", "hatchling.build"),
    "flit": ("flit_core", "flit_core.buildapi"),
    "poetry": ("poetry-core", "poetry.core.masonry.api"),
    "uv": ("uv_build", "uv_build"),
}
UV = f"{sys.executable} -m uv"
EDITABLE = f"{UV} pip install --python .venv --editable ."
PACKAGE = """
import importlib.util, os

def main():
    is_there = importlib.util.find_spec("demo.added")
    open(os.environ["SAID"], "a").write("AGE" + "+added " * bool(is_there) + " ")
"""
MATRIX = """
[steps.script]
run = ".venv/bin/demo"
[steps.own_path]
run = "PYTHONPATH=tools .venv/bin/python tools/show.py"
[steps.own_variable]
run = ".venv/bin/python tools/show.py"
env.PYTHONPATH = "tools"
[steps.isolated]
run = ".venv/bin/python -I tools/show.py"
[steps.child]
run = ".venv/bin/python tools/parent.py"
[steps.warm]
run = ".venv/bin/python tools/show.py"
preload = ["demo"]
"""


def shell(command):
    subprocess.run(command, shell=True, check=True)


def install(project, monkeypatch, backend, folder, command, settings=""):
    requirement, module = BACKENDS[backend]
    files = {
        ".gitignore": ".venv\nbuild\n*.egg-info\n__pycache__\n.tipc\n",
        "pyproject.toml": f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "{module}"\n'
        f'[project]\nname = "demo"\nversion = "1"\ndescription = ""\nscripts.demo = "demo:main"\n{settings}',
        f"{folder}/__init__.py": PACKAGE.replace("AGE", "old"),
        "tools/show.py": "import demo; demo.main()",
        "tools/parent.py": "import subprocess, sys; subprocess.run([sys.executable, 'tools/show.py'], check=True)",
        "m.toml": MATRIX,
    }
    for name, text in files.items():
        project.write(f"checkout/{name}", text)
    monkeypatch.chdir("checkout")
    monkeypatch.setenv("SAID", str(project.root / "said"))
    shell("git init -q && git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm old")
    project.write(f"checkout/{folder}/__init__.py", PACKAGE.replace("AGE", "new"))
    project.write(f"checkout/{folder}/added.py", "")
    shell(f"{sys.executable} -m venv --without-pip .venv && {command}")


def run_at_head():
    matrix, worktree = tipc.load(os.path.abspath("m.toml")), Worktree([])
    try:
        worktree.check_out("HEAD")
        with worktree.entered(matrix.plan):
            tipc.run(matrix, out=worktree.scratch / "run")
    finally:
        worktree.close()


@pytest.mark.parametrize(
    ("backend", "folder", "command", "settings"),
    [
        ("setuptools", "demo", EDITABLE, ""),
        ("setuptools", "src/demo", EDITABLE, ""),
        ("setuptools", "src/demo", f"{EDITABLE} -C editable_mode=strict", ""),
        (
            "setuptools",
            "src/demo",
            f"{UV} pip install --python .venv 'setuptools<80' && "
            ".venv/bin/python -c 'import setuptools; setuptools.setup()' develop",
            "",
        ),
        ("hatchling", "demo", EDITABLE, ""),
        (
            "hatchling",
            "src/demo",
            f"{EDITABLE} editables",
            "[tool.hatch.build]\ndev-mode-exact = true",
        ),
        ("flit", "demo", EDITABLE, ""),
        ("poetry", "demo", EDITABLE, ""),
        ("uv", "src/demo", f"{UV} sync", ""),
    ],
    ids=["flat", "src", "strict", "egg-link", "hatchling", "hatchling-exact", "flit", "poetry", "uv"],
)
def test_each_side_runs_its_own_code(project, monkeypatch, backend, folder, command, settings):
    install(project, monkeypatch, backend, folder, command, settings)
    if backend == "uv":
        project.write("checkout/m.toml", f'{MATRIX}[steps.uv]\nrun = "{UV} run demo"')
    steps = project.read("checkout/m.toml").count("[steps.")
    run_at_head()
    assert project.new_words("said") == ["old"] * steps
    tipc.run(tipc.load("m.toml"))
    assert project.new_words("said") == ["new+added"] * steps


def test_an_install_that_is_not_editable_is_refused(project, monkeypatch):
    install(project, monkeypatch, "hatchling", "src/demo", f"{UV} pip install --python .venv .")
    with pytest.raises(TipcError, match="a copy that is the same at every commit"):
        run_at_head()
    assert not project.new_words("said")


def test_an_editable_install_of_another_checkout_is_refused(project, monkeypatch):
    install(project, monkeypatch, "setuptools", "demo", f"git clone -q . ../other && {EDITABLE}./other")
    with pytest.raises(TipcError, match="other/demo"):
        run_at_head()
    assert not project.new_words("said")
