"""Runs each launch through an `srun` of its own. `node.sh` is the other end."""

import math
import os
import re
import shlex
import subprocess
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import IO

from tipc.errors import TipcError, count
from tipc.execute.cluster import ANSWER_SECONDS, ClusterExecutor, Offer, Submission
from tipc.execute.executor import Ended, Launch, Machine, Output, not_started
from tipc.execute.processes.command import OFFERED_PORTS, Command, bash_words, encode
from tipc.execute.slurm.client import OUT_OF_REACH, SlurmClient, gist, job_name
from tipc.model.job import Job

_CHUNK = 1 << 16
_WITHDRAWAL_SECONDS = 5  # for srun to leave the queue
_FIRST_REVIEW_SECONDS, _LAST_REVIEW_SECONDS = 2.0, 60.0  # ever more rarely, as the controller serves everyone
_OUTAGE_SECONDS = 300  # queued jobs outlast a restart of the controller

# srun's exit status does not tell these apart; it is even 0 after a node has failed.
_LOST = re.compile(r"Node failure on|DUE TO NODE FAILURE")
_PREEMPTED = re.compile(r"DUE TO (PREEMPTION|JOB REQUEUE)")
_OVERDUE = re.compile(r"DUE TO TIME LIMIT")
_CANCELLED = re.compile(r"\*\*\* .* CANCELLED AT|has been (cancelled|revoked)|Force Terminated|Job step aborted")
_OUT_OF_MEMORY = re.compile(r"oom.kill|Out Of Memory")


@dataclass(eq=False, kw_only=True)
class _Srun(Submission):
    process: "subprocess.Popen[bytes]"
    queued_at: float
    open_pipes: int = 2
    unsent: bytes = b""
    unread: bytes = b""  # the start of a line on standard error
    messages: str = ""  # Slurm's own
    outcome: Ended | None = None  # as the node told it, or the reason that tipc withdrew it
    removal: "Future[int] | None" = None


class SlurmExecutor(ClusterExecutor[_Srun]):
    name = "slurm"

    def __init__(self, grace: float, options: Sequence[str]) -> None:
        self._client = SlurmClient(options)
        super().__init__(grace)
        self._script = _shell_source("process_tree.sh", "node.sh")
        self._threads = ThreadPoolExecutor(4)
        self._review: Future[dict[str, str]] | None = None
        self._review_every = _FIRST_REVIEW_SECONDS
        self._reviewed_at, self._silent_since = 0.0, math.inf

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        super().connect(folders, widest)
        client = self._client
        where = f"allocation {client.allocation}" if client.allocation else "Slurm"
        if refusal := client.refusal(widest.width if widest else 0):
            if OUT_OF_REACH.search(refusal):
                raise TipcError(f"cannot reach {where}: {refusal}")
            if widest and not client.refusal(0):
                raise TipcError(f"{widest.id} needs {count(widest.width, 'card')}, which {where} refuses: {refusal}")
            raise TipcError(f"{where} refuses the jobs: {refusal}")
        if client.is_in_step and client.refusal(widest.width if widest else 0, alone=True):
            raise TipcError("the step that tipc runs in holds what its jobs need; start it from sbatch or salloc")

    def start(self, launch: Launch) -> None:
        limit = launch.timeout and launch.timeout + self._grace
        words = self._client.srun(job_name(launch.token), launch.cards, limit)
        # With -p, the script is safe from the user's BASH_ENV and functions, which still reach the job.
        words += ["bash", "--norc", "-p", "-c", self._script, "tipc", launch.token]
        words += [str(round(min(self._grace, 1e9) * 100)), str(OFFERED_PORTS * launch.wants_port), *self._paths(launch)]
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                words, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=self._client.environment, start_new_session=True
            )
        except OSError as error:
            self._reports.append(not_started(launch, f"srun: {error.strerror}"))
            return
        submission = self._submissions[launch.token] = _Srun(launch, process=process, queued_at=time.monotonic())
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr
        os.set_blocking(stdin.fileno(), False)
        self._listen(stdout, lambda: self._read(submission, stdout))
        self._listen(stderr, lambda: self._read(submission, stderr))

    def stop(self, launch: Launch, force: bool = False) -> None:
        if not (submission := self._submissions.get(launch.token)):
            return
        if submission.node is not None:
            self._send(submission, b"kill\n" if force else b"stop\n")
            patience = ANSWER_SECONDS + (0 if force else self._grace)
        else:
            submission.process.terminate()
            patience = _WITHDRAWAL_SECONDS
        submission.stopped, submission.give_up_at = True, min(submission.give_up_at, time.monotonic() + patience)

    def pause(self, paused: bool) -> None:
        for submission in self._submissions.values():
            if submission.node is not None:
                self._send(submission, b"pause\n" if paused else b"resume\n")

    def machines(self) -> Sequence[Machine]:
        return self._client.machines()

    def reclaim(self, tokens: Collection[str]) -> int:
        return self._client.remove(tokens)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for submission in self._submissions.values():  # left only where the user would not wait
            submission.process.terminate()
        super().close()

    def _read(self, submission: _Srun, pipe: IO[bytes]) -> None:
        if not (data := os.read(pipe.fileno(), _CHUNK)):
            self._drop(pipe)
            submission.open_pipes -= 1
            if not submission.open_pipes:
                self._srun_ended(submission)
        elif pipe is submission.process.stdout:
            self._reports.append(Output(submission.launch, data))
        else:
            *lines, submission.unread = (submission.unread + data).split(b"\n")
            for line in lines:
                self._hear(submission, line.decode(errors="replace"))

    def _hear(self, submission: _Srun, line: str) -> None:
        match line.split(" ", 2):
            case [submission.launch.token, "offer", facts]:
                node, host, cards, ports, unseen = facts.split("|")
                paths = self._paths(submission.launch)
                offer = Offer(
                    node, host, cards.split(), [*map(int, ports.split())], [paths[int(i)] for i in unseen.split()]
                )
                if command := self._accept(submission, offer):
                    self._send(submission, _instructions(command))
            case [submission.launch.token, "exit", status]:
                submission.outcome = Ended(submission.launch, int(status))
            case [submission.launch.token, "unentered", folder_and_reason]:
                reason, _, folder = folder_and_reason.partition("|")
                submission.outcome = not_started(submission.launch, reason, folder)
            case _:
                submission.messages = f"{submission.messages[-_CHUNK:]}{line}\n"

    def _send(self, submission: _Srun, data: bytes) -> None:
        assert submission.process.stdin
        submission.unsent += data
        with suppress(OSError, ValueError):  # full, and tried again later; or else srun has ended
            submission.unsent = submission.unsent[os.write(submission.process.stdin.fileno(), submission.unsent) :]

    def _srun_ended(self, submission: _Srun) -> None:
        assert submission.process.stdin
        submission.process.stdin.close()
        submission.process.wait()
        if (submission.node and submission.outcome) or _LOST.search(submission.messages):
            self._conclude(submission)
        elif OUT_OF_REACH.search(submission.messages) and not (submission.node or submission.stopped):
            self._halt(f"lost touch with Slurm: {gist(submission.messages)}")
        else:  # srun may have gone before its job did
            submission.removal = self._threads.submit(self._client.remove, [submission.launch.token])

    def _conclude(self, submission: _Srun) -> None:
        report = _interpret(submission)
        if report.problem and submission.node and submission.messages:
            self._reports.append(Output(submission.launch, submission.messages.encode()))
        if report.lost:
            self._review_every = _FIRST_REVIEW_SECONDS
        self._end(report)

    def _supervise(self, now: float) -> None:
        for submission in list(self._submissions.values()):
            if submission.unsent:
                self._send(submission, b"")
            if submission.open_pipes:
                if now > submission.give_up_at:
                    submission.process.kill()
            elif submission.removal.done() if submission.removal else submission.stopped:
                self._conclude(submission)
        if self._review and self._review.done():
            self._heed_review(self._review, now)
            self._review, self._reviewed_at = None, now
        elif not self._review and now > self._reviewed_at + self._review_every:
            queued = (
                submission for submission in self._submissions.values() if not (submission.node or submission.stopped)
            )
            waiting = {s.launch.token: s.launch.cards for s in queued if now > s.queued_at + _FIRST_REVIEW_SECONDS}
            if waiting:
                self._review = self._threads.submit(self._client.hopeless, waiting)

    def _heed_review(self, review: "Future[dict[str, str]]", now: float) -> None:
        """Withdraw the launches that Slurm would keep in its queue for ever."""
        self._review_every = min(2 * self._review_every, _LAST_REVIEW_SECONDS)
        try:
            hopeless = review.result()
        except TipcError as error:
            self._silent_since = min(self._silent_since, now)
            if now > self._silent_since + _OUTAGE_SECONDS:
                self._halt(f"lost touch with Slurm: {error}")
            return
        self._silent_since = math.inf
        for token, reason in hopeless.items():
            if (submission := self._submissions.get(token)) and not submission.node:
                needs = count(submission.launch.cards, "card")
                submission.outcome = Ended(
                    submission.launch, None, f"needs {needs}, and Slurm cannot place it: {reason}"
                )
                self._review_every = _FIRST_REVIEW_SECONDS
                self.stop(submission.launch)


def _shell_source(*names: str) -> str:
    """The text of bash files of this package. Nodes get it as an argument, since they may not see the package."""
    lines = (line.strip() for name in names for line in (files(__package__) / name).read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))


def _instructions(command: Command) -> bytes:
    """They go through standard input, where no other user can read the environment."""
    exports = shlex.join(f"{name}={value}" for name, value in command.env.items())
    text = f'export {exports}; "$BASH" {shlex.join(bash_words(command.text))}'
    return encode(f"{command.cwd}\0{text}\0")


def _interpret(submission: _Srun) -> Ended:
    launch, said, outcome = submission.launch, submission.messages, submission.outcome
    if outcome and (not submission.node or not _CANCELLED.search(said)):
        is_starved = outcome.exit_code and _OUT_OF_MEMORY.search(said)
        return outcome._replace(problem="it ran out of the memory that Slurm granted") if is_starved else outcome
    if _LOST.search(said):
        return Ended(
            launch, None, f"node {submission.node} was lost" if submission.node else "its node was lost", lost=True
        )
    if _PREEMPTED.search(said):
        return Ended(launch, None, "Slurm gave its node to another job", lost=True)
    if _OVERDUE.search(said):
        return Ended(launch, None, "Slurm ended it at its time limit")
    if _CANCELLED.search(said):
        return Ended(launch, None, "cancelled in Slurm, not by tipc")
    return Ended(launch, None, f"srun failed: {gist(said) or f'status {submission.process.returncode}'}")
