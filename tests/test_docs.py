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
from legacy_configs import config
from support import REPOSITORY

from tipc.cli import COMMANDS, main
from tipc.legacy import detect
from tipc.matrix.schema import SCHEMA

PAGES = {path.name: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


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


def test_the_example_dialect_works(project, monkeypatch):
    [source] = [text for kind, text in blocks("dialects.md") if kind == "python"]
    project.write("forks/paddlespeech.py", source)
    monkeypatch.setattr(detect.dialects, "__path__", [*detect.dialects.__path__, str(project.root / "forks")])
    monkeypatch.setattr(detect, "all_dialects", detect.all_dialects.__wrapped__)
    changes = {7: "--max_epoch:lite_train_lite_infer=1", 8: "--exp_dir:./exp", 9: "--batch_frames:null", 29: "--ckpt:"}
    text = config("paddleocr", changes).replace("Global.", "").replace("rec_", "").replace("det_", "")
    from tipc import load

    train, _, export, *_ = load(project.write("c.txt", text)).plan("lite_train_lite_infer")
    assert "--seed=1" in train.command
    assert "/checkpoints/latest" in export.command


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = PAGES[page].read_text()
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", text) if "://" not in link):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target


def test_every_key_and_option_is_documented():
    manual = "".join(path.read_text() for path in PAGES.values())
    keys = [*SCHEMA["properties"], *SCHEMA["properties"]["steps"]["additionalProperties"]["properties"]]
    assert [key for key in keys if not re.search(rf"`\[?{key}\b", PAGES["format.md"].read_text())] == []
    options = [option.opts for name in COMMANDS for option in main.get_command(None, name).params]
    assert [names for names in options if names[0][0] == "-" and not any(name in manual for name in names)] == []
