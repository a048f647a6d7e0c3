"""A script that is being recorded changes nothing outside its sandbox."""

import os
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
from integration.script_support import Bench
from support import is_alive, wait_until


@pytest.fixture
def bench(project, tmp_path_factory, monkeypatch):
    return Bench(project, tmp_path_factory.mktemp("programs"), monkeypatch)


@pytest.fixture(params=["overlay", "copy"])
def sandbox(request, tmp_path_factory, monkeypatch):
    """bubblewrap as it is, and as it was before 0.11, when it had no overlays."""
    if request.param == "copy":
        old = tmp_path_factory.mktemp("old") / "bwrap"
        old.write_text(
            f'#!/bin/bash\n[[ " $* " == *" --tmp-overlay "* ]] && exit 1\nexec {shutil.which("bwrap")} "$@"\n'
        )
        old.chmod(0o755)
        monkeypatch.setenv("PATH", f"{old.parent}:{os.environ['PATH']}")


def test_a_destructive_script_changes_nothing(bench, sandbox, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    for path in (outside / "a", bench.project.root / "data/b"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as server, subprocess.Popen(["sleep", "60"]) as other:
        server.setblocking(False)
        bench.imported(f"""
            echo changed > data/b; rm -rf data {outside}/a; mv s.sh t.sh; echo new > {outside}/new; chmod 0 {outside}
            kill -9 {other.pid}; builtin kill -9 {other.pid}; /bin/kill -9 {other.pid}
            echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}
            {sys.executable} -c 'open("{outside}/python", "w")'
            [ -e data ] || python deleted_in_the_sandbox.py""")
        assert other.poll() is None
        other.kill()
        with pytest.raises(BlockingIOError):
            server.accept()
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"a": "mine"}
    assert outside.stat().st_mode & 0o700 == 0o700
    assert "deleted_in_the_sandbox" in bench.project.read("made.toml")


def test_a_log_may_lie_anywhere(bench, sandbox):
    folder = Path(f"/var/tmp/tipc-test-{os.urandom(4).hex()}")
    bench.imported(f"mkdir -p {folder}; python t.py > {folder}/t.log 2>&1")
    assert tomllib.loads(bench.project.read("made.toml"))["steps"]["t"]["log"] == f"{folder}/t.log"
    assert not folder.exists()


def test_an_interrupted_recording_leaves_nothing_running(bench):
    bench.project.write("s.sh", "while read -r line; do :; done < <(yes)")
    process = bench.project.start("import", "--", "s.sh")
    wait_until(lambda: len(psutil.Process(process.pid).children(True)) > 5)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until(lambda: not any(is_alive(child.pid) for child in children))
