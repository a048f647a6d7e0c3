"""`tipc --debug`, the log for a bug report."""

import platform
import subprocess
import sys
from importlib.metadata import version

import pytest


@pytest.mark.parametrize(("words", "env"), [(["--debug"], {}), ([], {"TIPC_DEBUG": "1"})])
def test_the_log_has_the_versions_the_arguments_and_the_traceback(project, words, env):
    log = project.tipc(*words, "plan", "absent.toml", status=2, env=env).stderr
    assert f"tipc {version('tipc')}, Python {platform.python_version()}, Linux {platform.release()}" in log
    assert f"arguments: {' '.join([*words, 'plan', 'absent.toml'])}\n" in log
    assert "traceback of " in log and 'tipc/cli/plan.py", line' in log
    assert log.endswith(project.tipc("plan", "absent.toml", status=2, env={"TIPC_DEBUG": "0"}).stderr)


def test_debugging_changes_no_key(project):
    project.write("m.toml", 'steps.s.run = "! printenv TIPC_DEBUG"')
    project.tipc("run", "m.toml", env={"TIPC_DEBUG": "1"})
    for env in ({}, {"TIPC_DEBUG": "1"}, {"TIPC_DEBUG": "0"}):
        assert "0 jobs would run, and 1 would be reused" in project.tipc("plan", "m.toml", "--changed", env=env).stderr


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["run", "m.toml", "--set", "t=hunter2"], 0),
        (["run", "m.toml", "--set=t=it's hunter2"], 0),
        (["plan", "absent.txt", "--edit", "key:hunter2", "--append=train=-p hunter2"], 2),
        (["plan", "hunter2-of-the-environment.toml"], 2),
        (["import", "--", "absent.sh", "--token", "hunter2", "https://me:hunter2x@host/"], 2),
    ],
)
def test_the_log_holds_no_secret(project, words, status):
    project.write("m.toml", 'vars.t = "x"\nsteps.s.run = "true --token {{ t }}"')
    log = project.tipc("--debug", *words, status=status, env={"HF_TOKEN": "hunter2-of-the-environment"}).stderr
    assert "***" in log and "hunter2" not in log


def test_a_crash_is_masked_too(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    code = "from tipc.cli.debug import start_logging; start_logging(); raise ValueError('hunter' + '2')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.endswith("ValueError: ***\n")
