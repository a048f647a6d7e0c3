"""Builds `srun` commands, and asks Slurm about the queue."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Collection, Sequence

from tipc.errors import TipcError, listing
from tipc.execute.executor import Machine
from tipc.execute.processes.command import DEFAULT_ENVIRONMENT

_SLACK_SECONDS = 60  # so that tipc's own time-out comes first
_LONGEST_LIMIT_SECONDS = 365 * 86400
_QUERY_SECONDS = 90
_REMOVAL_SECONDS = 120
_LAST_ORDINARY_STEP = 0xFFFFFFF0  # higher ids stand for the batch script and for salloc's shell

_OWN_OPTIONS = re.compile(
    r"-[GJMNeilnou]|--(job-name|nodes|ntasks|gpus(-per-\w+)?|input|output|error|label|pty|unbuffered|clusters?)(=|$)"
)
# srun, squeue and scancel read their options from such variables too.
_OVERRIDDEN = re.compile(
    r"(CUDA|ROCR)_VISIBLE_DEVICES$|GPU_DEVICE_ORDINAL$|SQUEUE_|SCANCEL_|(SLURM|SRUN)_EXPORT_ENV$"
    r"|SLURM_(GPUS|GRES$|STEP_GRES|NTASKS|NPROCS|NNODES|JOB_NUM_NODES|LABELIO|UNBUFFEREDIO|STD(IN|OUT|ERR)MODE)"
)
# These describe a whole allocation, or the step that tipc runs in, and each new step would ask for as much.
_OF_THE_ALLOCATION = re.compile(r"SLURM_(MEM_|CPU_BIND|CPUS_PER_|TRES_|DISTRIBUTION|OVERLAP|EXCLUSIVE)")
_NO_SUCH_NODE = re.compile(r"node configuration is not available|Invalid generic resource")
_HOPELESS_REASON = re.compile(
    r"Partition(TimeLimit|Config|Down|Inactive)|BadConstraints|Invalid(Account|QOS)|DependencyNeverSatisfied"
    r"|(Assoc|QOS)Max\w+Per(Job|Node)\w*|QOSMin\w+|MaxMemPerLimit"
)
_SHARE = re.compile(r"\sNodes=(\S+) CPU_IDs=(\S+) Mem=\S+ GRES=(\S*)")  # of a node, in an allocation
_CARDS = re.compile(r"\bgpu(?::[^:,(]*[^:,(\d][^:,(]*)?:(\d+)")
_UNUSABLE = re.compile(r"down|drain|drng|fail|maint|inval")
OUT_OF_REACH = re.compile(r"Unable to contact slurm controller|Expired or invalid job")


def job_name(token: str) -> str:
    return f"tipc-{token}"


def gist(messages: str) -> str:
    """What srun said, in one line."""
    lines = (re.sub(r"^(\S+: )?(error|fatal): |^srun: ", "", line).strip() for line in messages.splitlines())
    return "; ".join(list(dict.fromkeys(filter(None, lines)))[-3:])


def _size_of_ranges(text: str) -> int:
    """As in `0-3,8`."""
    return sum(int(part.rpartition("-")[2]) - int(part.partition("-")[0]) + 1 for part in text.split(","))


class SlurmClient:
    def __init__(self, options: Sequence[str]) -> None:
        self._options: list[str] = []
        self._card_kind, self._other_gres = "gpu", list[str]()
        for option in options:
            self._take(option)
        if missing := [program for program in ("srun", "squeue", "scancel") if not shutil.which(program)]:
            raise TipcError(f"--executor slurm cannot find {listing(missing)}; run tipc where Slurm is installed")
        self.allocation = os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID")
        self.environment = DEFAULT_ENVIRONMENT | {
            name: value
            for name, value in os.environ.items()
            if not (_OVERRIDDEN.match(name) or (self.allocation and _OF_THE_ALLOCATION.match(name)))
        }

    def srun(self, name: str, cards: int, seconds: float | None) -> list[str]:
        """All but the program. The user's options come last, so that they can override the time and the memory."""
        gres = [f"{self._card_kind}:{cards}"] * bool(cards) + self._other_gres
        words = ["srun", f"--job-name={name}", "--nodes=1", "--ntasks=1", f"--gres={','.join(gres) or 'none'}"]
        if seconds is not None and seconds < _LONGEST_LIMIT_SECONDS:
            words.append(f"--time={math.ceil((seconds + _SLACK_SECONDS) / 60)}")
        if self.allocation:
            # Or else the first step takes all the processors and all the memory of its node, and the rest wait.
            words.append("--exact")
            if not any(re.match(r"--mem(-per-[cg]pu)?=", option) for option in self._options):
                words.append("--mem=0")
        return words + self._options

    def refusal(self, cards: int, *, alone: bool = False) -> str:
        """Why Slurm would never run such a job, if so. `alone` asks whether a step could start right now."""
        trial = "--test-only" if not self.allocation else "--immediate=10" if alone else "--overlap"
        done = self._run(*self.srun("tipc-trial", cards, None), trial, "bash", "-c", "exit")
        return (gist(done.stderr) or f"srun exited {done.returncode}") if done.returncode else ""

    @property
    def is_in_step(self) -> bool:
        step = os.environ.get("SLURM_STEP_ID", "")
        return bool(self.allocation) and step.isdecimal() and int(step) <= _LAST_ORDINARY_STEP

    def machines(self) -> list[Machine]:
        """The nodes of the allocation, or else of the partition that the jobs go to."""
        given = dict(option.partition("=")[::2] for option in self._options)
        per_job = int(text) if (text := given.get("--cpus-per-task", "")).isdecimal() else 1
        if self.allocation:
            shares = _SHARE.findall(self._run("scontrol", "--details", "show", "job", self.allocation).stdout)
            nodes = [
                (_size_of_ranges(cpus), gres)
                for names, cpus, gres in shares
                for _ in self._run("scontrol", "show", "hostnames", names).stdout.split()
            ]
        else:
            partition = given.get("--partition") or self.environment.get("SLURM_PARTITION")
            chosen = [f"--partition={partition}"] if partition else []
            lines = self._run("sinfo", "--noheader", "--Node", "--format=%N|%P|%t|%c|%G", *chosen).stdout.splitlines()
            rows = [line.split("|", 4) for line in lines]
            usable = [row for row in rows if (partition or row[1].endswith("*")) and not _UNUSABLE.match(row[2])]
            nodes = list({name: (int(cpus), gres) for name, _, _, cpus, gres in usable}.values())
        return [Machine(sum(map(int, _CARDS.findall(gres))), cpus // max(per_job, 1)) for cpus, gres in nodes]

    def hopeless(self, waiting: dict[str, int]) -> dict[str, str]:
        """Takes the cards of queued launches by token, and says why for those that Slurm would keep for ever."""
        refusals = {cards: self.refusal(cards) for cards in set(waiting.values())}
        if lost := next(filter(OUT_OF_REACH.search, refusals.values()), None):
            raise TipcError(lost)
        found = {token: refusals[cards] for token, cards in waiting.items() if _NO_SUCH_NODE.search(refusals[cards])}
        reasons = {} if self.allocation else self._queue("%r")
        for token in waiting:
            if _HOPELESS_REASON.fullmatch(reason := reasons.get(job_name(token), "")):
                found[token] = reason
        return found

    def remove(self, tokens: Collection[str]) -> int:
        """Cancel their jobs and steps, wait until those are gone, and return how many there were."""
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
                self._card_kind = entry

    def _queue(self, field: str, *options: str) -> dict[str, str]:
        """One field of this user's jobs, by name."""
        done = self._run("squeue", "--noheader", "--all", f"--user={os.getuid()}", f"--format={field}|%j", *options)
        if done.returncode:
            raise TipcError(f"cannot read Slurm's queue: {gist(done.stderr)}")
        return {name: value for value, _, name in (line.rpartition("|") for line in done.stdout.splitlines())}

    def _run(self, *words: str) -> "subprocess.CompletedProcess[str]":
        try:
            return subprocess.run(
                words,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                env=self.environment,
                timeout=_QUERY_SECONDS,
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        except subprocess.TimeoutExpired:
            raise TipcError(f"cannot reach Slurm: {words[0]} gave no answer in {_QUERY_SECONDS} s") from None
        except OSError as error:
            raise TipcError(f"cannot run {words[0]}: {error.strerror}") from None
