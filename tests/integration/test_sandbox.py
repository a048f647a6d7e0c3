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
from integration.sandbox_support import path_without_bubblewrap
from integration.script_support import Bench
from support import TIPC, is_alive, wait_until

PTRACE = 101 if os.uname().machine == "x86_64" else 117
# Starts a command for which one system call fails, as a container's own seccomp filter would have it.
WITHOUT_CALL = """
import os, struct, sys
from tipc.script.sandbox import kernel
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
kernel.seccomp_filter = lambda: b"".join(struct.pack("HBBI", *step) for step in steps)
kernel.prctl(38, 1)
kernel.restrict_calls()
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture
def bench(project, tmp_path_factory, monkeypatch):
    return Bench(project, tmp_path_factory.mktemp("programs"), monkeypatch)


@pytest.fixture(params=["overlay", "copy", "landlock"])
def sandbox(request, tmp_path_factory, monkeypatch):
    """bubblewrap as it is, as it was before 0.11, when it had no overlays, and a machine without it."""
    if request.param == "landlock":
        monkeypatch.setenv("PATH", path_without_bubblewrap(tmp_path_factory.mktemp("bin")))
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


def test_an_interrupted_recording_leaves_nothing_running(bench, sandbox):
    bench.project.write("s.sh", "while read -r line; do :; done < <(yes)")
    process = bench.project.start("import", "--", "s.sh")
    wait_until(lambda: len(psutil.Process(process.pid).children(True)) > 5)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until(lambda: not any(is_alive(child.pid) for child in children))


def test_a_matrix_has_the_real_paths(bench, sandbox, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    bench.project.write("jobs/one.sh", '#!/bin/bash\npython t.py "$1" "${PWD##*/}"')
    made = bench.same(f"""
        set -e
        cd {bench.project.root}/jobs; chmod +x one.sh
        echo 5 > {outside}/n; sed -i s/5/6/ {outside}/n
        [ "$(pwd -P)" = {bench.project.root}/jobs ] && ./one.sh $(cat {outside}/n) > {outside}/t.log 2>&1""")
    assert "t.py 6 jobs" in made and f"{outside}/t.log" in made


def test_landlock_takes_over_where_bubblewrap_may_not_work(bench, tmp_path_factory, monkeypatch):
    broken = tmp_path_factory.mktemp("broken") / "bwrap"
    broken.write_text("#!/bin/sh\necho No permissions to create new namespace >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", f"{broken.parent}:{os.environ['PATH']}")
    bench.same("python t.py")
    bench.project.write("a/x", "")
    assert "s.sh:2: the script moves a folder" in bench.imported("cd a\nmv ../a ../b\npython t.py", status=2)


@pytest.mark.parametrize(("call", "reason"), [(444, "Landlock, which came with"), (PTRACE, "ptrace is not allowed")])
def test_with_neither_sandbox_nothing_runs(project, tmp_path_factory, call, reason):
    project.write("s.sh", "echo ran > ran; python t.py")
    env = {**os.environ, "PATH": path_without_bubblewrap(tmp_path_factory.mktemp("bin"))}
    words = [sys.executable, "-c", WITHOUT_CALL, str(call), *TIPC, "import", "--", "s.sh"]
    done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "bubblewrap is not installed, and" in done.stderr and reason in done.stderr
    assert os.listdir() == ["s.sh"]
