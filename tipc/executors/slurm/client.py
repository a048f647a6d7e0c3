"""Builds `srun` commands, and asks Slurm about the queue."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tipc.errors import TipcError, listing
from tipc.executors.cluster import log
from tipc.executors.slurm.messages import NO_SUCH_NODE, UNREACHABLE, summarize
from tipc.processes.command import DEFAULT_ENVIRONMENT

_SLACK_SECONDS = 60  # This lets tipc's own time-out come first.
_LONGEST_LIMIT_SECONDS = 365 * 86400
_QUERY_SECONDS = 90
_REMOVAL_SECONDS = 120
_LAST_ORDINARY_STEP = 0xFFFFFFF0  # Higher ids stand for the batch script and for salloc's shell.

_OWN_OPTIONS = re.compile(
    r"-[GJMNeilnou]|--(job-name|nodes|ntasks|gpus(-per-\w+)?|input|output|error|label|pty|unbuffered|clusters?)(=|$)"
)
# Slurm's programs do not get these variables, which name this machine's cards or would override tipc's options.
_OVERRIDDEN = re.compile(
    r"(CUDA|ROCR|HIP)_VISIBLE_DEVICES$|GPU_DEVICE_ORDINAL$|ZE_AFFINITY_MASK$"
    r"|(SQUEUE|SCANCEL|SINFO)_|(SLURM|SRUN)_EXPORT_ENV$|SRUN_(INPUT|OUTPUT|ERROR)$"
    r"|SLURM_(GPUS|GRES$|STEP_GRES|STEP_GPUS|NTASKS|NPROCS|NNODES|JOB_NUM_NODES|LABELIO|UNBUFFEREDIO|STD(IN|OUT|ERR)MODE)"
)
# These describe a whole allocation, or the step that tipc runs in, and each new step would ask for as much.
_OF_THE_ALLOCATION = re.compile(r"SLURM_(MEM_|CPU_BIND|CPUS_PER_|TRES_|DISTRIBUTION|OVERLAP|EXCLUSIVE)")


class Review(NamedTuple):
    """Says why each of the run's queued jobs has not started."""

    # Both dicts are keyed by token, the unique id of a launch.
    unplaceable: dict[str, str]  # No node could take these; the values are Slurm's words.
    reasons: dict[str, str]  # The others wait for these reasons.
    has_other_jobs: bool  # The user has jobs in Slurm that are not this run's.


def job_name(token: str) -> str:
    return f"tipc-{token}"


class SlurmClient:
    def __init__(self, options: Sequence[str]) -> None:
        self._options: list[str] = []
        self.card_kind, self._other_gres = "gpu", list[str]()
        for option in options:
            self._take(option)
        if missing := [program for program in ("srun", "squeue", "scancel") if not shutil.which(program)]:
            raise TipcError(f"--executor slurm cannot find {listing(missing)}; run tipc where Slurm is installed")
        self.allocation = os.environ.get("SLURM_JOB_ID")
        self.environment = DEFAULT_ENVIRONMENT | {
            name: value
            for name, value in os.environ.items()
            if not (_OVERRIDDEN.match(name) or (self.allocation and _OF_THE_ALLOCATION.match(name)))
        }

    def srun(self, name: str, cards: int, cpus: int | None, seconds: float | None) -> list[str]:
        """Returns the `srun` command line that asks Slurm for these cards and processors, and this much time."""
        gres = [f"{self.card_kind}:{cards}"] * bool(cards) + self._other_gres
        words = ["srun", f"--job-name={name}", "--nodes=1", "--ntasks=1", f"--gres={','.join(gres) or 'none'}"]
        if seconds is not None and seconds < _LONGEST_LIMIT_SECONDS:
            words.append(f"--time={math.ceil((seconds + _SLACK_SECONDS) / 60)}")
        if self.allocation:
            # Without these options, the first step takes all the processors and all the memory of its node.
            words.append("--exact")
            if not any(re.match(r"--mem(-per-[cg]pu)?=", option) for option in self._options):
                words.append("--mem=0")
        # Later options win. So `--executor-option` overrides tipc's defaults, and a step's `cpus` overrides both.
        return words + self._options + [f"--cpus-per-task={cpus}"] * bool(cpus)

    def option(self, name: str, short: str | None = None) -> str | None:
        """Returns the value that the user gave to this option of `srun`, if any."""
        prefixes = [f"{name}=", *filter(None, [short])]
        values = [each[len(prefix) :] for each in self._options for prefix in prefixes if each.startswith(prefix)]
        return values[-1] if values else None

    def trial(
        self, cards: int, cpus: int | None, *options: str, alone: bool = False
    ) -> "subprocess.CompletedProcess[str]":
        """Asks Slurm whether it would accept a job of this size, without queueing one.

        Inside `sbatch` or `salloc`, `alone=True` also requires that the cards and processors are free right now.
        """
        way = "--test-only" if not self.allocation else "--immediate=10" if alone else "--overlap"
        return self._run(*self.srun("tipc-trial", cards, cpus, None), *options, way, "bash", "-c", "exit")

    def refusal(self, cards: int, cpus: int | None = None, *, alone: bool = False) -> str:
        """Returns why Slurm would refuse a job with this many cards and processors, or "" if it would accept one."""
        done = self.trial(cards, cpus, alone=alone)
        return (summarize(done.stderr) or f"srun exited {done.returncode}") if done.returncode else ""

    @property
    def is_in_step(self) -> bool:
        step = os.environ.get("SLURM_STEP_ID", "")
        return bool(self.allocation) and step.isdecimal() and int(step) <= _LAST_ORDINARY_STEP

    def has_jobs(self) -> bool:
        return bool(self._queue("%i"))

    def review(self, waiting: dict[str, tuple[int, int | None]], tokens: Collection[str]) -> Review:
        """Asks Slurm why the jobs in `waiting` are still queued.

        `waiting` maps each job's unique token to the `(cards, processors)` that it needs. `tokens` covers all this
        run's jobs, queued or not.
        """
        refusals = {size: self.refusal(*size) for size in set(waiting.values())}
        if lost := next(filter(UNREACHABLE.search, refusals.values()), None):
            raise TipcError(lost)
        reasons = {} if self.allocation else self._queue("%r")
        return Review(
            {token: refusals[size] for token, size in waiting.items() if NO_SUCH_NODE.search(refusals[size])},
            {token: reasons.get(job_name(token), "") for token in waiting},
            # A job whose name matches none of the tokens is one of the user's other jobs.
            bool(reasons.keys() - set(map(job_name, tokens))),
        )

    def ask(self, *words: str) -> str:
        """Runs one of Slurm's programs and returns its output."""
        done = self._run(*words)
        if done.returncode:
            raise TipcError(f"cannot ask Slurm: {words[0]}: {summarize(done.stderr or done.stdout)}")
        return done.stdout

    def remove(self, tokens: Collection[str]) -> int:
        """Cancels the Slurm jobs that have these unique tokens, and waits until they leave the queue.

        Returns the number of jobs that it cancelled.
        """
        names, deadline = set(map(job_name, tokens)), time.monotonic() + _REMOVAL_SECONDS

        def remaining() -> list[str]:
            # A job is cancelled as a whole, and the one step in it has the same name.
            ids = self._queue("%i", "--steps") | self._queue("%i")
            return [ids[name] for name in names & ids.keys()]

        left = found = remaining()
        if found:
            self._run("scancel", *found)
        delay = 0.1
        while left and (left := remaining()):
            if time.monotonic() > deadline:
                raise TipcError(f"Slurm has not ended {listing(left)} after scancel; try again once squeue is clear")
            time.sleep(delay := min(delay * 1.5, 5))
        return len(found)

    def _take(self, option: str) -> None:
        if not option.startswith("-") or option in ("-", "--"):
            raise TipcError(f"--executor-option: {option!r} is not an option of srun; write it as in --partition=gpu")
        if _OWN_OPTIONS.match(option):
            raise TipcError(f"--executor-option: tipc relies on its own setting for {option.partition('=')[0]}")
        if not option.startswith("--gres="):
            self._options.append(option)
            return
        for entry in option.removeprefix("--gres=").split(","):
            if entry.partition(":")[0] != "gpu":
                self._other_gres.append(entry)
            elif entry.rpartition(":")[2].isdecimal():
                raise TipcError(f"--executor-option: each job gives its own count of cards; leave it out of {entry}")
            else:
                self.card_kind = entry

    def _queue(self, field: str, *options: str) -> dict[str, str]:
        """Returns one `squeue` field, such as `%i` for the id, of each of this user's jobs. The keys are job names."""
        text = self.ask("squeue", "--noheader", "--all", f"--user={os.getuid()}", f"--format={field}|%j", *options)
        return {name: value for value, _, name in (line.partition("|") for line in text.splitlines())}

    def _run(self, *words: str) -> "subprocess.CompletedProcess[str]":
        log.debug("running %s", " ".join(words))
        try:
            done = subprocess.run(
                words,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                env=self.environment,
                timeout=_QUERY_SECONDS,
                start_new_session=True,  # This keeps it out of the reach of Ctrl-C.
            )
        except subprocess.TimeoutExpired:
            raise TipcError(f"cannot reach Slurm: {words[0]} gave no answer in {_QUERY_SECONDS} s") from None
        except OSError as error:
            raise TipcError(f"cannot run {words[0]}: {error.strerror}") from None
        log.debug("%s exited with %d: %s", words[0], done.returncode, done.stderr.strip())
        return done
