"""Runs jobs on Slurm. Each job gets its own `srun`, which starts the script `node.sh` on a node."""

import itertools
import math
import os
import shlex
import subprocess
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from typing import IO

from tipc.errors import TipcError, count
from tipc.execute.executor import Ended, Launch, Machine, Output, Remark, not_started
from tipc.executors.cluster import (
    ANSWER_SECONDS,
    SLURM_TASK_VARIABLES,
    ClusterExecutor,
    Offer,
    Submission,
    log,
    needs_text,
)
from tipc.executors.slurm import nodes
from tipc.executors.slurm.backlog import Backlog
from tipc.executors.slurm.client import Review, SlurmClient, job_name
from tipc.executors.slurm.messages import (
    NEVER_STARTS,
    NODE_LOST,
    ON_HOLD,
    SUBMIT_LIMIT,
    UNREACHABLE,
    USER_LIMIT,
    interpret,
    summarize,
    temporary_refusal,
)
from tipc.model.job import Job
from tipc.processes.command import OFFERED_PORTS, RANK_VARIABLES, Command, Dump, bash_words, encode

_CHUNK = 1 << 16
_WITHDRAWAL_SECONDS = 5  # srun gets this long to leave the queue.
_FIRST_REVIEW_SECONDS, _LAST_REVIEW_SECONDS = 2.0, 60.0  # Reviews get rarer, as the controller serves everyone.
_OUTAGE_SECONDS = 300  # This lets queued jobs outlast a restart of Slurm's controller.
_STALL_SECONDS = 120  # Slurm may take a minute to notice that there is room for a job.
_HELD_BY_OWN_STEP = "the step that tipc runs in holds what its jobs need; start it from sbatch or salloc"


@dataclass(eq=False, kw_only=True)
class _Srun(Submission):
    process: "subprocess.Popen[bytes]"
    place: int  # This is its place in the order in which the run started its launches.
    queued_at: float
    open_pipes: int = 2
    unsent: bytes = b""
    unread: bytes = b""  # This is an unfinished line of standard error.
    messages: str = ""  # Slurm itself printed these.
    outcome: Ended | None = None  # The node reported this, or tipc set it on withdrawing the launch.
    removal: "Future[int] | None" = None
    dumps: list[Dump] = field(default_factory=list)


class SlurmExecutor(ClusterExecutor[_Srun]):
    name = "slurm"

    def __init__(self, grace: float, options: Sequence[str]) -> None:
        self._client = SlurmClient(options)
        super().__init__(grace)
        self._script = _shell_source("process_tree.sh", "node.sh")
        self._threads = ThreadPoolExecutor(4)
        self._backlog, self._places = Backlog(), itertools.count()
        self._review: Future[Review] | None = None
        self._review_every = _FIRST_REVIEW_SECONDS
        self._reviewed_at, self._silent_since, self._stalled_since = 0.0, math.inf, math.inf

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        super().connect(folders, widest)
        client = self._client
        where = f"allocation {client.allocation}" if client.allocation else "Slurm"
        refusal = client.refusal(widest.width if widest else 0)
        if SUBMIT_LIMIT.search(refusal):
            if not USER_LIMIT.search(refusal) or client.has_jobs():
                return  # There will be room once other jobs have ended.
            refusal = client.refusal(widest.width if widest else 0)  # The user's last job may have ended just now.
        if refusal:
            if UNREACHABLE.search(refusal):
                raise TipcError(f"cannot reach {where}: {refusal}")
            if widest and not client.refusal(0):
                raise TipcError(f"{widest.id} needs {count(widest.width, 'card')}, which {where} refuses: {refusal}")
            raise TipcError(f"{where} refuses the jobs: {refusal}")
        if client.is_in_step and client.refusal(widest.width if widest else 0, alone=True):
            raise TipcError(_HELD_BY_OWN_STEP)

    def check_cpus(self, job: Job) -> None:
        refusal = self._client.refusal(job.width, job.rules.cpus)
        if refusal and not SUBMIT_LIMIT.search(refusal):
            raise TipcError(f"{job.id} needs {needs_text(job.width, job.rules.cpus)}, which Slurm refuses: {refusal}")
        if self._client.is_in_step and self._client.refusal(job.width, job.rules.cpus, alone=True):
            raise TipcError(_HELD_BY_OWN_STEP)

    def start(self, launch: Launch) -> None:
        if self._backlog.launches:
            self._backlog.launches[launch] = next(self._places)
        else:
            self._submit(launch, next(self._places))

    def stop(self, launch: Launch, force: bool = False) -> None:
        if not (submission := self._submissions.get(launch.token)):
            self._withdraw(launch, "it was stopped before Slurm had taken it")
            return
        submission.is_stopped = True
        if submission.node is not None:
            self._send_order(submission, "kill" if force else "stop")
            self._expect_end(submission, ANSWER_SECONDS + (0 if force else self._grace))
        else:
            submission.process.terminate()
            self._expect_end(submission, _WITHDRAWAL_SECONDS)

    def machines(self, cpus: int | None = None) -> Sequence[Machine]:
        return nodes.machines(self._client, cpus)

    def reclaim(self, tokens: Collection[str]) -> int:
        return self._client.remove(tokens)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for submission in self._submissions.values():  # Launches are left only after a third Ctrl-C.
            submission.process.terminate()
        super().close()

    def _submit(self, launch: Launch, place: int) -> None:
        limit = launch.timeout and launch.timeout + self._grace
        words = self._client.srun(job_name(launch.token), launch.cards, launch.cpus, limit)
        log.debug("running %s", " ".join(words))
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
        submission = _Srun(launch, process=process, place=place, queued_at=self._now())
        self._submissions[launch.token] = submission
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr
        os.set_blocking(stdin.fileno(), False)
        self._listen(stdout, lambda: self._read(submission, stdout))
        self._listen(stderr, lambda: self._read(submission, stderr))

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
                self._consider(submission, _read_offer(facts, self._paths(submission.launch)))
            case [submission.launch.token, "paused"]:
                submission.is_paused = True
            case [submission.launch.token, "exited"]:
                submission.has_exited = True
            case [submission.launch.token, "process", facts]:
                pid, parent, rank, problem = facts.split("|")
                submission.dumps.append(Dump(int(pid), int(parent), rank, problem=problem))
            case [submission.launch.token, "stack", text] if submission.dumps:
                last = submission.dumps.pop()
                submission.dumps.append(last._replace(text=f"{last.text}{text}\n"))
            case [submission.launch.token, "ended", facts]:
                status, hundredths = map(int, facts.split())
                submission.outcome = Ended(submission.launch, status, seconds=hundredths / 100)
            case [submission.launch.token, "unstarted", folder_and_reason]:
                reason, _, folder = folder_and_reason.partition("|")
                submission.outcome = not_started(submission.launch, reason, folder)
            case _:
                log.debug("srun of %s said: %s", submission.launch.token, line)
                submission.messages = f"{submission.messages[-_CHUNK:]}{line}\n"

    def _answer_offer(self, submission: _Srun, command: Command | None) -> None:
        if command:
            self._stalled_since = math.inf
            self._send(submission, _instructions(command))

    def _ask_for_stacks(self, submission: _Srun) -> None:
        self._send_order(submission, f"stacks {' '.join(RANK_VARIABLES)}")

    def _send_pause(self, submission: _Srun, paused: bool) -> None:
        self._send_order(submission, "pause" if paused else "resume")

    def _send_order(self, submission: _Srun, order: str) -> None:
        log.debug("telling the node of %s: %s", submission.launch.token, order)
        self._send(submission, f" {order}\n".encode())  # `read_order` in node.sh needs the space.

    def _send(self, submission: _Srun, data: bytes) -> None:
        assert submission.process.stdin
        submission.unsent += data
        with suppress(OSError, ValueError):  # A full pipe is tried again later, or else srun has ended.
            submission.unsent = submission.unsent[os.write(submission.process.stdin.fileno(), submission.unsent) :]

    def _srun_ended(self, submission: _Srun) -> None:
        assert submission.process.stdin
        submission.process.stdin.close()
        submission.process.wait()
        is_waiting = not (submission.node or submission.is_stopped)
        if (submission.node and submission.outcome) or NODE_LOST.search(submission.messages):
            self._conclude(submission)
        elif is_waiting and UNREACHABLE.search(submission.messages):
            self._halt(f"lost touch with Slurm: {summarize(submission.messages)}")
        elif is_waiting and (reason := temporary_refusal(submission.messages)):
            del self._submissions[submission.launch.token]
            self._backlog.add_refused(submission.launch, submission.place, reason, self._now())
            self._reports.append(Remark(submission.launch, f"Slurm takes no more jobs for now ({reason}); waiting"))
        else:  # srun may have ended before its job did.
            submission.removal = self._threads.submit(self._client.remove, [submission.launch.token])

    def _conclude(self, submission: _Srun) -> None:
        status = submission.process.returncode
        report = interpret(submission.launch, submission.node, submission.outcome, submission.messages, status)
        if report.problem and submission.node and submission.messages:
            self._reports.append(Output(submission.launch, submission.messages.encode()))
        if report.lost:
            self._review_every = _FIRST_REVIEW_SECONDS
        self._stalled_since = math.inf
        self._backlog.hurry()
        self._end(report._replace(dumps=submission.dumps))

    def _supervise(self, now: float) -> None:
        for submission in list(self._submissions.values()):
            if submission.unsent:
                self._send(submission, b"")
            if submission.open_pipes:
                if now > submission.give_up_at:
                    submission.process.kill()
            elif submission.removal.done() if submission.removal else submission.is_stopped:
                self._conclude(submission)
        if not self._halted and (due := self._backlog.take_due(now)):
            self._submit(*due)
        if self._review and self._review.done():
            self._heed_review(self._review, now)
            self._review, self._reviewed_at = None, now
        elif not self._review and now > self._reviewed_at + self._review_every:
            overdue = [each for each in self._queued() if now > each.queued_at + _FIRST_REVIEW_SECONDS]
            if overdue or self._backlog.launches:
                waiting = {each.launch.token: (each.launch.cards, each.launch.cpus) for each in overdue}
                self._review = self._threads.submit(self._client.review, waiting, list(self._submissions))

    def _queued(self) -> list[_Srun]:
        return [each for each in self._submissions.values() if not (each.node or each.is_stopped)]

    def _heed_review(self, future: "Future[Review]", now: float) -> None:
        """Reads why jobs are still queued, and fails those that Slurm would never start."""
        self._review_every = min(2 * self._review_every, _LAST_REVIEW_SECONDS)
        try:
            review = future.result()
        except TipcError as error:
            self._silent_since = min(self._silent_since, now)
            if now > self._silent_since + _OUTAGE_SECONDS:
                self._halt(f"lost touch with Slurm: {error}")
            return
        self._silent_since = math.inf
        reasons = dict.fromkeys(self._backlog.launches, self._backlog.reason)
        for launch in [submission.launch for submission in self._queued()]:
            reason = reasons[launch] = review.reasons.get(launch.token, "")
            if launch.token in review.unplaceable or NEVER_STARTS.fullmatch(reason):
                why = review.unplaceable.get(launch.token, reason)
                self._withdraw(
                    launch, f"needs {needs_text(launch.cards, launch.cpus)}, and Slurm cannot place it: {why}"
                )
            elif ON_HOLD.fullmatch(reason):
                self._reports.append(Remark(launch, f"Slurm starts no jobs for now ({reason}); waiting"))
        self._check_for_stall(reasons, review.has_other_jobs, now)

    def _check_for_stall(self, reasons: dict[Launch, str], has_other_jobs: bool, now: float) -> None:
        """Breaks a deadlock between this run's services and the jobs that use them.

        Say Slurm lets a user run two jobs at once, and two services are running. Their clients can never start, and the
        services never end, because they wait for those clients. After two minutes, this fails the clients.
        """
        running = self._running()
        is_stalled = running and all(each.launch.job.is_service for each in running) and not has_other_jobs
        self._stalled_since = min(self._stalled_since, now) if is_stalled else math.inf
        if now < self._stalled_since + _STALL_SECONDS:
            return
        for launch, reason in reasons.items():
            if USER_LIMIT.fullmatch(reason):
                self._withdraw(launch, f"this run's services use up your limit in Slurm ({reason}); lower -j")
            else:
                # This job waits for some other reason, which may pass, so the user only gets a hint.
                text = "only services are running, and other jobs wait in Slurm; if that lasts, try a lower -j"
                self._reports.append(Remark(launch, text))

    def _withdraw(self, launch: Launch, problem: str) -> None:
        """Takes a job's command out of the queue, and reports `problem` as the reason why it never ran."""
        if launch in self._backlog.launches:
            del self._backlog.launches[launch]
            self._reports.append(Ended(launch, None, problem))
        elif (submission := self._submissions.get(launch.token)) and not submission.is_stopped:
            submission.outcome = Ended(launch, None, problem)
            self._review_every = _FIRST_REVIEW_SECONDS
            self.stop(launch)


def _shell_source(*names: str) -> str:
    """Joins the named bash files of this package into one script.

    Nodes get the script as an argument, since they may not see the package.
    """
    lines = (line.strip() for name in names for line in (files(__package__) / name).read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))


def _read_offer(facts: str, paths: Sequence[str]) -> Offer:
    node, host, cuda, rocr, level_zero, step_cards, drivers, ports, missing = facts.split("|")
    # Slurm sets the variable of the cards' maker, or all of them where it has not been told the maker.
    is_amd = drivers == "amd" or bool(rocr and not cuda)
    named = (cuda or rocr or level_zero).replace(",", " ").split()
    # AMD's and Intel's variables hide the other cards, so a program counts those that are left from 0.
    cards = named if cuda and not (is_amd and rocr) else [str(index) for index in range(len(named))]
    # A control group renumbers the cards too, and then only SLURM_STEP_GPUS has the node's own numbers.
    node_cards = step_cards.split(",") if step_cards.count(",") + 1 == len(named) and step_cards else named
    missing_paths = [paths[int(index)] for index in missing.split()]
    return Offer(node, host, cards, node_cards, is_amd, [*map(int, ports.split())], missing_paths)


def _instructions(command: Command) -> bytes:
    """Encodes a command to send to the standard input of `node.sh`, the script that runs it on the node.

    Passing it as an argument would let other users see its secrets.
    """
    exports = shlex.join(f"{name}={value}" for name, value in command.env.items())
    text = f'unset {" ".join(SLURM_TASK_VARIABLES)}; export {exports}; "$BASH" {shlex.join(bash_words(command.text))}'
    return encode(f"{command.cwd}\0{text}\0")
