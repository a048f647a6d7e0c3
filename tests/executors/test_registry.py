"""An executor is one class and one line in the registry."""

import shlex
import subprocess
import sys
from pkgutil import resolve_name

import pytest

import tipc
from tipc.executors.local import LocalExecutor
from tipc.executors.registry import EXECUTORS


class NiceExecutor(LocalExecutor):
    """Runs each job on this machine at the lowest priority."""

    name = "example"

    def start(self, launch):
        build = launch.command

        def with_nice(cards, port):
            command = build(cards, port)
            return command._replace(text=f"nice -n 19 bash -c {shlex.quote(command.text)}", preload=())

        launch.command = with_nice
        super().start(launch)


def test_a_registered_executor_runs_the_jobs(project, monkeypatch):
    matrix = tipc.Matrix(steps={"a": tipc.Step(run="nice > priority")})
    with pytest.raises(tipc.TipcError, match="unknown executor 'example'"):
        tipc.run(matrix, executor="example")
    monkeypatch.setitem(EXECUTORS, "example", f"{__name__}:NiceExecutor")
    assert tipc.run(matrix, executor="example").ok
    assert (project.root / "priority").read_text() == "19\n"


@pytest.mark.parametrize("name", EXECUTORS)
def test_each_executor_has_the_name_under_which_it_is_registered(name):
    assert resolve_name(EXECUTORS[name]).name == name


def test_the_registry_imports_no_executor():
    code = "import sys, tipc.executors.registry; print(*(m for m in sys.modules if m.startswith('tipc.executors.')))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "tipc.executors.registry\n"
