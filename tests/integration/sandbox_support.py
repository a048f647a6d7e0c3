"""Runs bash in each of the sandboxes, without the recorder, so that only the kernel stands in its way."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tipc

NOBODY = 65534
PYTHON = "/usr/bin/python3"  # an ordinary user may not be able to read the tests' own
_RUN = """
import json, os, sys, tempfile
from pathlib import Path
from tipc.script.sandbox import bubblewrap, choice, kernel, limits
version, script = int(sys.argv[1]), sys.argv[2]
limits.MAX_WRITTEN_BYTES = int(os.environ.get("MOST_BYTES", limits.MAX_WRITTEN_BYTES))
if version:
    version = min(version, kernel.landlock_version())
    bubblewrap.problem, kernel.landlock_version = lambda: "it is left out", lambda: version
with tempfile.TemporaryDirectory() as scratch:
    Path(scratch, "shared/events").mkdir(parents=True)
    where = {"folders": [os.getcwd(), os.path.dirname(scratch)], "scratch": Path(scratch)}
    print(json.dumps(choice.run_sandboxed(["/bin/bash", "-c", script], env=os.environ, excess=lambda: None, **where)))
"""


class Site:
    """A project, a folder outside it, and a TMPDIR, which all belong to one user."""

    def __init__(self, landlock_version, user):
        self._version, self._user = landlock_version, {"user": user, "group": user, "extra_groups": []} if user else {}
        self.top = Path(tempfile.mkdtemp(prefix="tipc-test-")).resolve()
        shutil.copytree(Path(tipc.__file__).parent, self.top / "tipc")
        self.project, self.outside, self.temporary = (self.top / name for name in ("project", "outside", "tmp"))
        os.chown(self.top, user or -1, user or -1)
        self.env = {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(self.top), "TMPDIR": str(self.temporary), "LC_ALL": "C"}
        self.env |= {"OUTSIDE": str(self.outside), "PROJECT": str(self.project)}
        self.start("mkdir", self.project, self.outside, self.temporary, cwd=self.top).wait()

    def start(self, *words, cwd=None):
        return subprocess.Popen(
            words, cwd=cwd or self.project, env=self.env, stdout=subprocess.PIPE, text=True, **self._user
        )

    def bash(self, script):
        """Runs it for real."""
        return self.start("bash", "-c", f"exec 2>&1; {script}").communicate(timeout=120)[0]

    def start_sandboxed(self, script):
        return self.start(PYTHON if self._user else sys.executable, "-c", _RUN, str(self._version), script)

    def sandboxed(self, script):
        """Its output, and the limit that it passed."""
        output, _, excess = json.loads(self.start_sandboxed(script).communicate(timeout=120)[0])
        assert not list(self.temporary.glob("tmp*"))
        return output, excess

    def state(self):
        """The time of the last change stands for all that a file has besides its content."""
        paths = [path for folder in (self.project, self.outside) for path in (folder, *folder.rglob("*"))]
        return {path: (path.lstat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in paths}


def path_without_bubblewrap(folder):
    for program in Path("/usr/bin").iterdir():
        if program.name != "bwrap":
            (folder / program.name).symlink_to(program)
    others = [each for each in os.environ["PATH"].split(":") if not os.path.exists(f"{each}/bwrap")]
    return ":".join([*others, str(folder)])
