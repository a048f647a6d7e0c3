"""Runs the real command line in a scratch folder."""

import json
import os
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import forked_tipc
import psutil

import tipc

REPOSITORY = Path(__file__).resolve().parent.parent
TIPC = [sys.executable, "-m", "tipc"]


class Project:
    def __init__(self, root, may_fork=False):
        self.root, self._may_fork = root, may_fork
        self._background, self._words_read = [], Counter()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def new_words(self, name):
        """Those that jobs have added to a file since the last call. Emptying it would be a change to the project."""
        words = self.read(name).split() if (self.root / name).exists() else []
        start, self._words_read[name] = self._words_read[name], len(words)
        return words[start:]

    def switch(self, name):
        """Makes something that a job can test for, and that is no change to the project: an empty folder."""
        (path := self.root / name).mkdir()
        return path

    def tipc(self, *arguments, status=0, env=None, timeout=120):
        """Run tipc to its end, and check its exit status unless `status` is None."""
        words, env = list(map(str, arguments)), {**os.environ, **(env or {})}
        if self._may_fork and forked_tipc.can_fork(env):
            done = forked_tipc.run(words, self.root, env, timeout)
        else:
            done = subprocess.run(
                [*TIPC, *words], cwd=self.root, env=env, capture_output=True, encoding="utf-8", timeout=timeout
            )
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def start(self, *arguments, env=None):
        """Run tipc in the background."""
        process = subprocess.Popen(
            [*TIPC, *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self._background.append(process)
        return process

    def stop_background(self):
        for process in self._background:
            if process.poll() is None:
                process.terminate()
                process.communicate(timeout=60)

    def plan(self, *arguments, env=None):
        lines = self.tipc("plan", *arguments, "--format", "jsonl", env=env).stdout.split("\n")
        return [json.loads(line) for line in lines if line]

    def journal(self, folder="run"):
        return [json.loads(line) for line in self.read(f"{folder}/results.jsonl").split("\n") if line]

    def finished(self, folder="run"):
        """The last `finished` line of each job, by id."""
        return {line["id"]: line for line in self.journal(folder) if line["event"] == "finished"}

    def statuses(self, folder="run"):
        return {job_id: line["status"] for job_id, line in self.finished(folder).items()}

    def wait_for_line(self, name):
        """The text of a file that a job is about to write."""
        wait_until(lambda: (self.root / name).exists() and self.read(name).endswith("\n"))
        return self.read(name).strip()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def run_steps(steps, /, axes=None, **options):
    """Run a matrix called `m` through the library."""
    return tipc.run(tipc.Matrix("m", axes=axes or {}, steps=steps), **options)


def outcomes(results):
    return {job.id.removeprefix("m:"): job.status for job in results.jobs}
