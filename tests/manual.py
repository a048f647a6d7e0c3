"""Runs the examples in the README and the docs.

In a page, a `toml`, `text` or `bash` block whose first line is `# NAME` is saved as that file, a `python` block is
run, and the `$` lines of a `console` block are run. Each line shown after a command must be in its output, with `...`
standing for anything and any duration for any other; `[exit N]` gives its status.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

from support import REPOSITORY

PAGES = {path.name: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}
LONG_PAGES = ("examples.md", "tutorial.md")  # these train over a hundred networks, so the integration tests run them


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


def comparable(text):
    return re.sub(r"[ \t]+", " ", re.sub(r"\d+\.\d s\b", "TIME", text))


def run_command(project, command):
    """Returns its exit status and all its output."""
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    if re.fullmatch(r"""tipc( [\w./=:,-]+| '[^']*')+""", command):  # this needs no shell, and starts sooner without
        done = project.tipc(*shlex.split(command)[1:], status=None, env=env)
    else:
        words = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(words, env=os.environ | env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def check_session(project, session):
    for example in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        status = int(shown.pop()[6:-1]) if shown and shown[-1].startswith("[exit ") else 0
        found, output = run_command(project, command)
        assert found == status, f"{command}\n{output}"
        for line in shown:
            pattern = ".*".join(map(re.escape, comparable(line.strip()).split("...")))
            assert re.search(pattern, comparable(output)), f"{command}\nshould print: {line}\n{output}"


def run_examples(project, page):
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
            check_session(project, text)
