"""Runs the tests' own scripts twice on stand-in programs: with bash, and as the matrix that tipc made of them."""

import os
import shutil
import subprocess
import sys
import textwrap

PROGRAMS = ("python", "python3", "torchrun", "docker", "paddle2onnx")
# It notes how it was called. Calls that hold $TROUBLE fail, and a .py file that exists is run as bash.
# A `ping` is answered once the server called `last` is up.
STAND_IN = """#!/bin/bash
[[ $1 == -c && $2 == *sys.base_prefix* ]] && exec PYTHON -S "$@"  # tipc asks for the installed packages
(IFS='|'; echo "${PWD##*/}|${0##*/}|$*|${SEED-unset}") >> "$CALLS"
[[ $TROUBLE && $* == *$TROUBLE* ]] && exit 3
[[ $* == *serve.py* ]] && : > "$CALLS.$2" && exec sleep 60
[[ $* == ping ]] && exec test -e "$CALLS.last"
[[ -f $1 && $1 == *.py ]] && exec bash "$@"
exit 0
"""


class Bench:
    def __init__(self, project, folder, monkeypatch):
        self.project, self._folder, self._calls = project, folder, folder / "calls"
        for name in PROGRAMS:
            (folder / name).write_text(STAND_IN.replace("PYTHON", sys.executable))
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        monkeypatch.setenv("CALLS", str(self._calls))
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))

    def calls(self):
        """Those since it was last asked."""
        text = self._calls.read_text() if self._calls.exists() else ""
        self._calls.write_text("")
        return text.splitlines()

    def files(self):
        paths = [path for path in self.project.root.rglob("*") if path.is_file()]
        named = {str(path.relative_to(self.project.root)): path for path in paths}
        return {name: path.read_bytes() for name, path in named.items() if not name.startswith((".tipc", "made.toml"))}

    def by_bash(self, *arguments):
        """The calls and files that the script itself makes. The folder is then put back."""
        root, saved = self.project.root, self._folder / "saved"
        shutil.copytree(root, saved)
        subprocess.run(["bash", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
        found = self.calls(), self.files()
        for path in root.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(saved, root, dirs_exist_ok=True)
        shutil.rmtree(saved)
        return found

    def imported(self, script, *arguments, status=0):
        self.project.write("s.sh", textwrap.dedent(script))
        before = self.files()
        done = self.project.tipc("import", "--force", "-o", "made.toml", "--", "s.sh", *arguments, status=status)
        assert (self.calls(), self.files()) == ([], before)
        return done.stderr

    def same(self, script, *arguments):
        """Returns the TOML, once that has made the same calls and files as the script."""
        self.imported(script, *arguments)
        wanted = self.by_bash("s.sh", *arguments)
        assert wanted[0]
        self.project.tipc("run", "made.toml")
        assert (self.calls(), self.files()) == wanted, self.project.read("made.toml")
        return self.project.read("made.toml")
