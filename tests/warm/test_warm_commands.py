"""Tests which commands can start warm, and that their words are the ones that bash would pass."""

import os
import random
import subprocess
import sys
from contextlib import suppress

import pytest

from tipc.processes.command import Command
from tipc.warm.python_command import Cold, parse


@pytest.fixture
def read(project):
    project.write("job.py", "")
    project.write("folder/__main__.py", "")
    project.write("wrapper/python", '#!/bin/sh\nexec nice python3 "$@"').chmod(0o755)
    (project.root / "bin").mkdir()
    for name in ("python", "other-name"):
        (project.root / "bin" / name).symlink_to(sys.executable)
    return lambda text, **env: parse(Command(text, str(project.root), env), {"PATH": "bin:/usr/bin:/bin"})


def test_any_command_that_is_taken_as_plain_has_the_words_that_bash_sees(read):
    chance, taken = random.Random(0), {}
    while len(taken) < 400:
        text = "".join(chance.choices([*"ab  ''\"\"\\\\\n\t$=*~#{},![]é;", "\\\n"], k=chance.randint(1, 10)))
        with suppress(Cold):
            taken[text] = read(f"python job.py {text}").arguments
    script = 'show() { printf "%s\\0" "$@"; printf "\\1"; }; for text; do eval "show first $text"; done'
    shown = subprocess.run(["bash", "-c", script, "bash", *taken], capture_output=True, text=True, check=True).stdout
    assert dict(zip(taken, (each.split("\0")[1:-1] for each in shown.split("\1")), strict=False)) == taken


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *[(f"python job.py {end}", "shell syntax") for end in ("| cat", "> x", "$X", '"$X"', "*.py", "~", "\ntrue")],
        *[(text, "is not `python") for text in ("bash job.py", "env python job.py", "X=1", "'X'=1 python job.py")],
        ("cd . && python job.py", "shell syntax"),
        ("python -c pass", "given -c"),
        ("python -i job.py", "given -i"),
        ("python --version", "given --version"),
        ("python -X importtime job.py", "measures its imports"),
        ("python -u", "no script"),
        ("python folder", "folder or an archive"),
        ("PATH=wrapper python job.py", "is a wrapper"),
        ("PATH='~/bin:bin' python job.py", "only bash expands"),
        ("BASH_ENV=start python job.py", "BASH_ENV is set"),
        (f"python job.py {'x' * 30_000}", "longer than"),
        ("python absent.py", "^$"),
        ("python3.99 job.py", "^$"),
    ],
    ids=lambda value: value[:30],
)
def test_any_other_command_starts_cold_for_a_reason(read, text, reason):
    with pytest.raises(Cold, match=reason):
        read(text)


def test_python_is_found_as_bash_would_find_it(read):
    assert read("python job.py").executable == os.path.abspath("bin/python")
    assert read("other-name job.py").executable == os.path.abspath("bin/other-name")
    with pytest.raises(Cold, match="BASH_FUNC_python"):
        read("python job.py", **{"BASH_FUNC_python%%": "() { :; }"})
