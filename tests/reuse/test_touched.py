"""The jobs that a branch touches."""

import os

import pytest

import tipc
from tipc.errors import TipcError
from tipc.reuse.since import touched

MATRIX = """
    steps.a = { run = "true", inputs = ["a/**", "!**/*.md"] }
    steps.b = { run = "python -m b.main link.py", inputs = "lock" }
    steps.whole = { run = "true" }
"""


@pytest.fixture
def branch(project, commit, git):
    for name in ("a/x.py", "a/notes.md", "b/main.py", "lock", "real.py", "base.toml"):
        project.write(name, name)
    project.write("m.toml", MATRIX), os.symlink("real.py", "link.py"), commit()
    git("checkout", "-b", "topic")
    return project


def steps(ref="main", **options):
    return {job_id.removeprefix("m:") for job_id in touched(tipc.load("m.toml").plan(), ref, (), **options)}


@pytest.mark.parametrize("is_committed", [True, False])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("echo 2 > a/x.py", {"a"}),
        ("echo 2 > a/new.py", {"a"}),
        ("echo 2 > a/notes.md", set()),
        ("echo 2 > real.py", {"b"}),
        ("rm b/main.py", {"b"}),
        ("mv a/x.py x.py", {"a"}),
        ("echo >> m.toml", {"a", "b"}),
    ],
)
def test_a_change_touches_the_jobs_whose_file_it_is(branch, commit, change, expected, is_committed):
    assert os.system(change) == 0
    if is_committed:
        commit()
    assert steps() == expected | {"whole"}


def test_what_only_the_other_branch_has_changed_does_not_count(branch, commit, git):
    git("checkout", "main"), branch.write("a/x.py", "2"), commit(), git("checkout", "topic")
    assert steps() == set()


def test_an_included_matrix_counts(branch):
    branch.write("base.toml", "2")
    assert steps(matrix_files={"m": ["base.toml"]}) == {"a", "b", "whole"}


def test_a_ref_that_cannot_be_used_is_an_error(branch, commit, git):
    with pytest.raises(TipcError, match="no commit 'mian'"):
        steps("mian")
    git("checkout", "--orphan", "alone"), branch.write("lock", "2"), commit()
    with pytest.raises(TipcError, match="no commit in common"):
        steps()


def test_it_needs_git(project):
    project.write("m.toml", MATRIX)
    with pytest.raises(TipcError, match="needs a git repository"):
        steps()
