from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def outside(project, monkeypatch):
    """A folder that all commits share. The jobs' `calls` file and the worktrees lie in it."""
    (folder := Path(f"{project.root}-outside")).mkdir()
    (folder / "calls").touch()
    monkeypatch.setenv("CALLS", str(folder / "calls"))
    monkeypatch.setenv("TIPC_WORKTREES", str(folder / "worktrees"))
    return folder


@pytest.fixture
def calls(outside):
    """Gives the lines that jobs have added to $CALLS since it was last asked."""

    def take():
        lines = (outside / "calls").read_text().splitlines()
        (outside / "calls").write_text("")
        return lines

    return take
