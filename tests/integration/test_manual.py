"""The parts of the manual that take other programs, or long, to check."""

import re
import shutil
import subprocess

import pytest
from manual import LONG_PAGES, run_examples
from support import REPOSITORY


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


def actionlint(workflow):
    return subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)


def test_actionlint_accepts_the_github_recipe():
    workflow = re.search(r"```yaml\n(.*?)```", page("ci.md"), re.DOTALL)[1]
    assert (done := actionlint(workflow)).returncode == 0, done.stdout
    assert "merge-multiples" in actionlint(workflow.replace("merge-multiple:", "merge-multiples:")).stdout


def test_importing_the_tutorials_script_gives_the_matrix_that_it_shows(project):
    script, matrix, _ = re.findall(r"```(?:bash|toml)\n#.*?\n(.*?)```", page("tutorial.md"), re.DOTALL)
    shutil.copytree(REPOSITORY / "matrices/demo", "matrices/demo")
    project.write("sweep.sh", script)
    assert project.tipc("import", "--", "sweep.sh").stdout.partition("\n")[2] == matrix


@pytest.mark.parametrize("name", LONG_PAGES)
def test_the_examples_work(project, name):
    run_examples(project, name)
