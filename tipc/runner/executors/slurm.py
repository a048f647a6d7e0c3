"""Runs each launch through an `srun` of its own. `slurm_node.sh` is the other end."""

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
from typing import IO

from tipc.errors import TipcError, count
from tipc.plan.job import Job
from tipc.runner.executors.base import Ended, Launch, Output, not_started
from tipc.runner.executors.cluster import ANSWER_SECONDS, ClusterExecutor, Offer, Seat, shell_source
from tipc.runner.executors.command import BASH_FLAGS, OFFERED_PORTS, Command
from tipc.runner.executors.slurm_client import OUT_OF_REACH, SlurmClient, gist, job_name
from tipc.runner.preflight import width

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
class _Srun(Seat):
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
        self._script = shell_source("family.sh", "slurm_node.sh")
        self._threads = ThreadPoolExecutor(4)
        self._review: Future[dict[str, str]] | None = None
        self._review_every = _FIRST_REVIEW_SECONDS
        self._reviewed_at, self._silent_since = 0.0, math.inf

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        super().connect(folders, widest)
        client = self._client
        where = f"allocation {client.allocation}" if client.allocation else "Slurm"
        if refusal := client.refusal(width(widest)):
            if OUT_OF_REACH.search(refusal):
                raise TipcError(f"cannot reach {where}: {refusal}")
            if widest and not client.refusal(0):
                raise TipcError(f"{widest.id} needs {count(width(widest), 'card')}, which {where} refuses: {refusal}")
            raise TipcError(f"{where} refuses the jobs: {refusal}")
        if client.is_in_step and client.refusal(width(widest), alone=True):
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
        seat = self._seats[launch.token] = _Srun(launch, process=process, queued_at=time.monotonic())
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr
        os.set_blocking(stdin.fileno(), False)
        self._listen(stdout, lambda: self._read(seat, stdout))
        self._listen(stderr, lambda: self._read(seat, stderr))

    def stop(self, launch: Launch, force: bool = False) -> None:
        if not (seat := self._seats.get(launch.token)):
            return
        if seat.node is not None:
            self._send(seat, b"kill\n" if force else b"stop\n")
            patience = ANSWER_SECONDS + (0 if force else self._grace)
        else:
            seat.process.terminate()
            patience = _WITHDRAWAL_SECONDS
        seat.stopped, seat.give_up_at = True, min(seat.give_up_at, time.monotonic() + patience)

    def reclaim(self, tokens: Collection[str]) -> int:
        return self._client.remove(tokens)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for seat in self._seats.values():  # left only where the user would not wait
            seat.process.terminate()
        super().close()

    def _read(self, seat: _Srun, pipe: IO[bytes]) -> None:
        if not (data := os.read(pipe.fileno(), _CHUNK)):
            self._drop(pipe)
            seat.open_pipes -= 1
            if not seat.open_pipes:
                self._srun_ended(seat)
        elif pipe is seat.process.stdout:
            self._reports.append(Output(seat.launch, data))
        else:
            *lines, seat.unread = (seat.unread + data).split(b"\n")
            for line in lines:
                self._hear(seat, line.decode(errors="replace"))

    def _hear(self, seat: _Srun, line: str) -> None:
        match line.split(" ", 2):
            case [seat.launch.token, "offer", facts]:
                node, cards, ports, unseen = facts.split("|")
                paths = self._paths(seat.launch)
                offer = Offer(node, cards.split(), [*map(int, ports.split())], [paths[int(i)] for i in unseen.split()])
                if command := self._accept(seat, offer):
                    self._send(seat, _instructions(command))
            case [seat.launch.token, "exit", status]:
                seat.outcome = Ended(seat.launch, int(status))
            case [seat.launch.token, "unentered", folder_and_reason]:
                reason, _, folder = folder_and_reason.partition("|")
                seat.outcome = not_started(seat.launch, reason, folder)
            case _:
                seat.messages = f"{seat.messages[-_CHUNK:]}{line}\n"

    def _send(self, seat: _Srun, data: bytes) -> None:
        assert seat.process.stdin
        seat.unsent += data
        with suppress(OSError, ValueError):  # full, and tried again later; or else srun has ended
            seat.unsent = seat.unsent[os.write(seat.process.stdin.fileno(), seat.unsent) :]

    def _srun_ended(self, seat: _Srun) -> None:
        assert seat.process.stdin
        seat.process.stdin.close()
        seat.process.wait()
        if (seat.node and seat.outcome) or _LOST.search(seat.messages):
            self._conclude(seat)
        elif OUT_OF_REACH.search(seat.messages) and not (seat.node or seat.stopped):
            self._halt(f"lost touch with Slurm: {gist(seat.messages)}")
        else:  # srun may have gone before its job did
            seat.removal = self._threads.submit(self._client.remove, [seat.launch.token])

    def _conclude(self, seat: _Srun) -> None:
        report = _interpret(seat)
        if report.problem and seat.node and seat.messages:
            self._reports.append(Output(seat.launch, seat.messages.encode()))
        if report.lost:
            self._review_every = _FIRST_REVIEW_SECONDS
        self._end(report)

    def _supervise(self, now: float) -> None:
        for seat in list(self._seats.values()):
            if seat.unsent:
                self._send(seat, b"")
            if seat.open_pipes:
                if now > seat.give_up_at:
                    seat.process.kill()
            elif seat.removal.done() if seat.removal else seat.stopped:
                self._conclude(seat)
        if self._review and self._review.done():
            self._heed_review(self._review, now)
            self._review, self._reviewed_at = None, now
        elif not self._review and now > self._reviewed_at + self._review_every:
            queued = (seat for seat in self._seats.values() if not (seat.node or seat.stopped))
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
            if (seat := self._seats.get(token)) and not seat.node:
                needs = count(seat.launch.cards, "card")
                seat.outcome = Ended(seat.launch, None, f"needs {needs}, and Slurm cannot place it: {reason}")
                self._review_every = _FIRST_REVIEW_SECONDS
                self.stop(seat.launch)


def _instructions(command: Command) -> bytes:
    """They go through standard input, where no other user can read the environment."""
    exports = shlex.join(f"{name}={value}" for name, value in command.env.items())
    text = f'export {exports}; exec "$BASH" {shlex.join([*BASH_FLAGS, command.text])}'
    return os.fsencode(f"{command.cwd}\0{text}\0")


def _interpret(seat: _Srun) -> Ended:
    launch, said, outcome = seat.launch, seat.messages, seat.outcome
    if outcome and (not seat.node or not _CANCELLED.search(said)):
        is_starved = outcome.exit_code and _OUT_OF_MEMORY.search(said)
        return outcome._replace(problem="it ran out of the memory that Slurm granted") if is_starved else outcome
    if _LOST.search(said):
        return Ended(launch, None, f"node {seat.node} was lost" if seat.node else "its node was lost", lost=True)
    if _PREEMPTED.search(said):
        return Ended(launch, None, "Slurm gave its node to another job", lost=True)
    if _OVERDUE.search(said):
        return Ended(launch, None, "Slurm ended it at its time limit")
    if _CANCELLED.search(said):
        return Ended(launch, None, "cancelled in Slurm, not by tipc")
    return Ended(launch, None, f"srun failed: {gist(said) or f'status {seat.process.returncode}'}")
