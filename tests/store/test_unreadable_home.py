"""What happens when `.tipc` cannot be read, as when it belongs to another user."""

import os
import shutil
import subprocess

import pytest
from support import TIPC

# Root can read any folder until it gives up these capabilities.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@pytest.fixture
def locked_out(project, tmp_path_factory):
    if AS_A_USER and (not shutil.which("setpriv") or subprocess.run([*AS_A_USER, "true"]).returncode):
        pytest.skip("root cannot give up its capabilities here")
    project.write("m.toml", 'steps.s.run = "echo ran >> calls"')
    project.tipc("run", "m.toml")
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
    os.chmod(".tipc", 0)
    yield lambda words: subprocess.run([*AS_A_USER, *TIPC, *words.split()], env=env, capture_output=True, text=True)
    os.chmod(".tipc", 0o700)


def test_a_run_in_another_folder_goes_on_without_reuse(project, locked_out):
    done = locked_out("run m.toml --changed --out run")
    assert done.returncode == 0, done.stderr
    assert "Permission denied; so --changed runs every job" in done.stderr
    assert project.read("calls").split() == ["ran", "ran"]


@pytest.mark.parametrize("words", ["report", "history", "clean --keep 1", "run m.toml --resume", "run m.toml --failed"])
def test_other_commands_name_the_cause(locked_out, words):
    done = locked_out(words)
    assert done.returncode == 2
    assert "cannot read" in done.stderr
    assert "Permission denied" in done.stderr
