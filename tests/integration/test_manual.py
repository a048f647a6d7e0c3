"""Runs the examples in the README and the docs.

In a page, a `toml`, `text` or `bash` block whose first line is `# NAME` is saved as that file, a `python` block is
run, and the `$` lines of a `console` block are run. Each line shown after a command must be in its output, with `...`
standing for anything and any duration for any other; `[exit N]` gives its status.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from manual import PAGES, blocks
from support import REPOSITORY


def actionlint(workflow):
    return subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)


@pytest.mark.parametrize(("page", "key"), [("ci.md", "merge-multiple"), ("how-to.md", "runs-on")])
def test_actionlint_accepts_the_github_recipe(page, key):
    workflow = re.search(r"```yaml\n(.*?)```", PAGES[page].read_text(), re.DOTALL)[1]
    assert (done := actionlint(workflow)).returncode == 0, done.stdout
    assert f"{key}s" in actionlint(workflow.replace(f"{key}:", f"{key}s:")).stdout


def test_importing_the_tutorials_script_gives_the_matrix_that_it_shows(project):
    script, matrix, _ = re.findall(r"```(?:bash|toml)\n#.*?\n(.*?)```", PAGES["tutorial.md"].read_text(), re.DOTALL)
    shutil.copytree(REPOSITORY / "matrices/demo", "matrices/demo")
    project.write("sweep.sh", script)
    assert project.tipc("import", "--", "sweep.sh").stdout.partition("\n")[2] == matrix


def comparable(text):
    return re.sub(r"[ \t]+", " ", re.sub(r"\d+\.\d s\b", "TIME", text))


def check_session(session):
    env = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    for example in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        status = int(shown.pop()[6:-1]) if shown and shown[-1].startswith("[exit ") else 0
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"exec 2>&1; {command}"], env=env, capture_output=True, text=True
        )
        assert done.returncode == status, f"{command}\n{done.stdout}"
        for line in shown:
            pattern = ".*".join(map(re.escape, comparable(line.strip()).split("...")))
            assert re.search(pattern, comparable(done.stdout)), f"{command}\nshould print: {line}\n{done.stdout}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(kind in ("console", "python") for kind, _ in blocks(page))]
)
def test_the_examples_work(project, page):
    shutil.copytree(REPOSITORY / "matrices", "matrices")
    for kind, text in blocks(page):
        if kind in ("toml", "text", "bash") and (named := re.match(r"# (\S+\.(toml|txt|sh))\n", text)):
            project.write(named[1], text[named.end() :])
        elif kind == "toml":
            tomllib.loads(text)
        elif kind == "python" and text.startswith("import pytest"):
            subprocess.run([sys.executable, "-m", "pytest", project.write("test_example.py", text)], check=True)
        elif kind == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif kind == "console":
            check_session(text)
