"""`plan --format shell` gives a script that runs."""

import os
import re
import socket
import subprocess
import sys

import pytest
from support import is_alive, wait_until

from tipc.cli.shell_script import script_lines
from tipc.loading import LoadOptions, load_file
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite

SERVER = "echo $BASHPID >>pids; trap 'echo stop {{ m }}; rm up{{ m }}; exit' TERM; echo start {{ m }}; touch up{{ m }}"
SERVED = f"""
    axes.m = [1, 2]
    [steps.server]
    run = "{SERVER}; sleep 60 & wait"
    ready = "test -e up{{{{ m }}}}"
"""


def write_script(project, text):
    project.write("m.toml", text)
    suite = Suite([load_file("m.toml", LoadOptions())], None, Selection())
    return project.write("script.sh", "\n".join(script_lines(suite, suite.jobs())).encode())


def run(project, text=None, status=0):
    if text:
        write_script(project, text)
    done = subprocess.run(["bash", "script.sh"], capture_output=True, text=True, timeout=50)
    assert done.returncode == status, done.stderr
    return done.stdout.splitlines(), [line for line in done.stderr.splitlines() if line != "Terminated"]


def test_folders_and_ports_are_real_and_each_run_of_the_script_starts_afresh(project):
    (project.root / "it's here").mkdir()
    os.chdir("it's here")
    project.root /= "it's here"
    text = f"""
        [steps.train]
        run = "mkdir {{{{ job.dir }}}}/site; echo weights > '{{{{ job.dir }}}}/site/model'"
        [steps.server]
        needs = ["train"]
        cwd = "{{{{ needs.train.dir }}}}/site"
        run = "{sys.executable} -m http.server --bind 127.0.0.1 {{{{ job.port }}}} 2>/dev/null >&2"
        ready = "echo > /dev/tcp/127.0.0.1/{{{{ job.port }}}}"
        [steps.client]
        needs = ["server"]
        env.AT = "{{{{ needs.server.host }}}}/{{{{ needs.server.port + 0 }}}}"
        run = 'exec 3<>/dev/tcp/$AT; printf "GET /model HTTP/1.0\\r\\n\\r\\n" >&3; tail -1 <&3'
    """
    project.write("m.toml", text)
    project.write("script.sh", project.tipc("plan", "m.toml", "--format", "shell").stdout.encode())
    assert run(project) == run(project) == (["weights"], ["tipc: m:server: stopping it"])
    assert len(list(project.root.glob(".tipc/script/jobs/*/site/model"))) == 2


def test_a_port_that_has_been_taken_since_stops_the_script(project):
    text = "steps.s.run = 'echo {{ job.port }}'"
    port = int(re.search(r"^tipc_port (\d+)", write_script(project, text).read_text(), re.MULTILINE)[1])
    with socket.create_server(("127.0.0.1", port)):
        assert run(project, status=1) == ([], [f"tipc: port {port} is in use; write this script again"])
        assert run(project, text)[0] not in ([], [str(port)])


def test_skip_if_allow_failure_and_always(project):
    text = """
        steps.skipped = { run = "echo skipped ran", skip_if = "test $A = 1", env.A = 1 }
        steps.kept = { run = "echo kept", skip_if = "false; true", needs = ["skipped"] }
        steps.flaky = { run = "false | true; echo went on", allow_failure = true }
        steps.blocked = { run = "echo blocked ran", needs = ["flaky"] }
        steps.next = { run = "echo next; exit STATUS" }
        steps.last = { run = "echo last" }
        steps.clean = { run = "echo clean", always = true }
    """
    output, notes = run(project, text.replace("STATUS", "0"))
    assert output == ["kept", "next", "last", "clean"]
    assert notes == ["tipc: m:skipped: skipped", "tipc: m:flaky: exit status 1", "tipc: m:blocked: blocked by m:flaky"]
    assert run(project, text.replace("STATUS", "3"), status=3)[0] == ["kept", "next", "clean"]


@pytest.mark.parametrize(
    ("lock", "expected"),
    [
        ("", "start 1, a 1, start 2, a 2, b 1, stop 1, b 2, stop 2, report"),
        (
            "lock = 'x'",
            "start 1, a 1, stop 1, start 2, a 2, stop 2, start 1, b 1, stop 1, start 2, b 2, stop 2, report",
        ),
    ],
)
def test_a_service_runs_from_its_first_client_to_its_last_unless_it_is_in_the_way(project, lock, expected):
    clients = """
    [steps]
    a = { run = "echo a {{ m }}", needs = ["server"] }
    report = { run = "echo report", after = ["server"] }
    b = { run = "echo b {{ m }}", needs = ["server"], after = ["a"] }
    """
    assert run(project, f"{SERVED}    {lock}{clients}")[0] == expected.split(", ")


@pytest.mark.parametrize(
    ("server", "client", "reason"),
    [
        ("run = 'true'\nready = 'false'", "touch ran", "it ended before it was ready"),
        ("run = 'sleep 60'\nready = 'sleep 60'\ntimeout = 0.1", "touch ran", "not ready after 1 s"),
        (
            "run = 'echo $BASHPID >pid; until [ -e go ]; do sleep 0.01; done'\nready = 'test -s pid'",
            "touch go; while kill -0 $(<pid) 2>/dev/null; do sleep 0.01; done",
            "it ended before its clients had",
        ),
    ],
)
def test_a_service_that_fails_fails_the_script(project, server, client, reason):
    text = f"[steps.server]\n{server}\n[steps.client]\nneeds = ['server']\nrun = '{client}'"
    assert run(project, text, status=1)[1] == [f"tipc: m:server: {reason}"]
    assert not (project.root / "ran").exists()


def test_a_script_that_is_ended_ends_its_services(project):
    write_script(
        project, SERVED + "    [steps.client]\n    needs = ['server']\n    run = 'echo $BASHPID >client; exec sleep 60'"
    )
    with subprocess.Popen(["bash", "script.sh"], stdout=subprocess.DEVNULL, start_new_session=True) as script:
        project.wait_for_line("client")
        os.killpg(script.pid, 15)
    wait_until(lambda: not is_alive(project.read("pids")) and not is_alive(project.read("client")), 5)
