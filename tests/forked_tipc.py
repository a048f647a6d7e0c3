"""Runs the real command line in a process that is forked from one that has done the imports.

The tests start tipc over a thousand times, and most of each start would go to importing it.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MODULES = [
    *(f"tipc.cli.{name}" for name in ("run", "check", "convert", "log", "report", "compare", "history")),
    *("tipc.api", "tipc.executors.local", "tipc.legacy", "tipc.matrix.toml_reader", "tipc.reports.summary"),
    *("tipc.judging.against", "tipc.judging.metrics", "tipc.execute.leases.queue", "tipc.matrix.sandbox"),
    *("tipc.loading.configs", "tipc.analysis.failures", "tipc.session.reusing"),
    *("concurrent.futures.thread", "difflib", "encodings.utf_8_sig", "regex", "sqlite3", "statistics", __name__),
]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(MODULES)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LC_", "LANG", "LD_", "TZ"))}


_AT_START = _read_at_start(os.environ)


def can_fork(env):
    """Python reads some variables only as it starts."""
    return _read_at_start(env) == _read_at_start(os.environ) == _AT_START


def run(words, cwd, env, timeout):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _CONTEXT.Process(target=_become_tipc, args=(words, cwd, env, outputs))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(words, timeout)
        return subprocess.CompletedProcess(words, process.exitcode, *(path.read_text("utf-8") for path in outputs))


def _become_tipc(words, cwd, env, outputs):
    from tipc.__main__ import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(outputs, 1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["tipc", *words]
    main()
