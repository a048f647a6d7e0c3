import os

import pytest

from tipc.inputs import contents
from tipc.inputs.contents import Contents
from tipc.inputs.patterns import files_matching

FILES = ["a.py", "src/b.py", "src/deep/c.py", "src/.env", "src/__pycache__/b.pyc", ".venv/d.py", "odd[1]/e.py"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", ["a.py"]),
        ("**/*.py", ["a.py", "odd[1]/e.py", "src/b.py", "src/deep/c.py"]),
        ("src/**/*.py", ["src/b.py", "src/deep/c.py"]),
        ("src", ["src/.env", "src/b.py", "src/deep/c.py"]),
        ("src/**", ["src/.env", "src/b.py", "src/deep/c.py"]),
        ("odd[1]/*.py", ["odd[1]/e.py"]),
        ("s?c/[ab].py", ["src/b.py"]),
        (".venv/*", [".venv/d.py"]),
        ("*.rs", []),
        ("a.py/*", []),
    ],
)
def test_patterns_match_as_in_a_shell_even_with_loops_of_links(project, pattern, found):
    for name in FILES:
        project.write(name, "")
    os.symlink(".", "src/again")
    os.symlink(".", "src/once_more")
    assert files_matching(pattern, ()) == found


def test_a_linked_folder_counts(project):
    project.write("elsewhere/x.py", "")
    project.write("src/y.py", "")
    os.symlink("../elsewhere", "src/lib")
    assert files_matching("src/**/*.py", ()) == ["src/lib/x.py", "src/y.py"]


def test_a_large_file_is_read_again_only_if_it_may_have_changed(project, monkeypatch):
    monkeypatch.setattr(contents, "_SETTLED_NS", 0)
    path = project.write("data.bin", b"a" * contents.LARGE)
    first = Contents(())
    digest = first.digest("data.bin")
    assert (
        Contents((), lambda: {"data.bin": (first.learnt["data.bin"][0], "recalled")}).digest("data.bin") == "recalled"
    )
    times = path.stat()
    os.replace(project.write("other.bin", b"b" * contents.LARGE), path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert Contents((), lambda: first.learnt).digest("data.bin") != digest
