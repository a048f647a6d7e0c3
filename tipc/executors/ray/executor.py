"""Runs each job's command as a Ray task. `driver.py` submits the task, and `worker.py` runs it on a node."""

import hmac
import math
import os
import socket
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any

from tipc.errors import TipcError, count
from tipc.execute.executor import Ended, Launch, Machine, Output, ended
from tipc.executors.cluster import ANSWER_SECONDS, SLURM_TASK_VARIABLES, ClusterExecutor, Offer, Submission, log
from tipc.executors.ray.client import SILENCE_SECONDS, RayClient, cluster_address, parse_options
from tipc.executors.ray.wire import KEY_BYTES, Wire, configure
from tipc.executors.ray.worker import portable
from tipc.model.job import Job
from tipc.processes.command import Command, Exit

_CLEAN_UP_SECONDS = 10  # A dead worker's supervisor gets this long beyond the grace to end its job.
_CAUSE_SECONDS = 10  # Ray gets this long to say why a worker has gone.
_KEY_SECONDS = 10  # A worker must send its key within this time of connecting.
_SPARE_CONNECTIONS = 32  # This many connections may be open without a key, beyond one for each launch.


@dataclass(eq=False)
class _Worker:
    wire: Wire
    key: bytes = b""  # The key may arrive in pieces.
    submission: "_Task | None" = None


@dataclass(eq=False)
class _Task(Submission):
    worker: _Worker | None = None  # It is set from the offer on, for as long as the connection lasts.
    has_failed: bool = False  # Ray has reported a failure.
    is_out_of_memory: bool = False


class RayExecutor(ClusterExecutor[_Task]):
    name = "ray"
    _client: RayClient

    def __init__(self, grace: float, options: Sequence[str]) -> None:
        self._options = parse_options(options)
        self._address = cluster_address()
        super().__init__(grace)
        self._worker_key, self._tipc_key = os.urandom(KEY_BYTES), os.urandom(KEY_BYTES)
        self._workers: set[_Worker] = set()
        self._unproven: dict[_Worker, float] = {}  # Each has a deadline for sending the key. The oldest comes first.
        self._nodes: list[dict[str, float]] = []  # These are the resources of each live node.
        self._heard_at = self._now()
        self._opened = ExitStack()

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        super().connect(folders, widest)
        log.debug("joining Ray at %s with %s", self._address, self._options)
        self._client = self._opened.enter_context(closing(RayClient(self._address)))
        host = self._await("ready")
        if shortage := self._shortage(widest.width if widest else 0):
            raise TipcError(f"{widest.id if widest else 'each job'} {shortage}")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, self._options.port), family=family, backlog=socket.SOMAXCONN)
        except OSError as error:
            raise TipcError(f"cannot listen for Ray's workers on {host}: {error.strerror}") from None
        self._opened.enter_context(listener).setblocking(False)
        self._listen(listener, lambda: self._accept(listener))
        self._listen(self._client.wire.connection, self._read_driver)
        keys = self._worker_key.hex(), self._tipc_key.hex()
        resources = {name: amount for name, amount in self._options.needs.items() if name != "CPU"}
        self._client.send("begin", host, listener.getsockname()[1], keys, self._grace, resources)

    def check_cpus(self, job: Job) -> None:
        if shortage := self._shortage(job.width, job.rules.cpus):
            raise TipcError(f"{job.id} {shortage}")

    def start(self, launch: Launch) -> None:
        self._submissions[launch.token] = _Task(launch)
        if shortage := self._shortage(launch.cards, launch.cpus):
            self._end(Ended(launch, None, shortage))
        else:
            cpus = self._needs(launch.cpus)["CPU"]
            log.debug("submitting %s to Ray with num_gpus=%d, num_cpus=%g", launch.token, launch.cards, cpus)
            self._client.send("submit", launch.token, launch.cards, cpus, launch.wants_port, self._paths(launch))

    def stop(self, launch: Launch, force: bool = False) -> None:
        if not (submission := self._submissions.get(launch.token)):
            return
        submission.is_stopped = True
        if submission.node is None:
            self._withdraw(submission, "it was stopped in Ray's queue")
        elif submission.worker:
            self._expect_end(submission, ANSWER_SECONDS + (0 if force else self._grace))
            self._send(submission.worker, "stop", force)

    def machines(self, cpus: int | None = None) -> Sequence[Machine]:
        needs = {name: amount for name, amount in self._needs(cpus).items() if amount}
        return [
            Machine(int(node.get("GPU", 0)), min((node.get(name, 0) / needs[name] for name in needs), default=math.inf))
            for node in self._nodes
        ]

    def reclaim(self, tokens: Collection[str]) -> int:
        self._client.send("reclaim", list(tokens))
        return int(self._await("reclaimed", self._grace))

    def close(self) -> None:
        for worker in self._workers:
            worker.wire.connection.close()
        self._opened.close()
        super().close()

    def _needs(self, cpus: int | None) -> dict[str, float]:
        """Returns the Ray resources that a job reserves besides its cards, such as `{"CPU": 4}`."""
        return {**self._options.needs, "CPU": cpus} if cpus else self._options.needs

    def _shortage(self, cards: int, cpus: int | None = None) -> str:
        """Returns an error message if no node has this many cards and processors, and "" otherwise.

        Without this check, Ray would keep such a job in its queue for ever.
        """
        needs = self._needs(cpus)
        nodes = [node for node in self._nodes if all(node.get(name, 0) >= amount for name, amount in needs.items())]
        if not nodes:
            wanted = ", ".join(f"{name}={amount:g}" for name, amount in needs.items())
            return f"needs {wanted}, which no node of the Ray cluster has"
        most = max(int(node.get("GPU", 0)) for node in nodes)
        which = f"no node of the Ray cluster with {count(cpus, 'processor')}" if cpus else "no node of the Ray cluster"
        return f"needs {count(cards, 'card')}, but {which} has more than {most}" * (cards > most)

    def _withdraw(self, submission: _Task, problem: str) -> None:
        log.debug("cancelling %s in Ray: %s", submission.launch.token, problem)
        self._client.send("cancel", submission.launch.token)
        self._end(Ended(submission.launch, None, problem))

    def _await(self, kind: str, seconds: float = 0) -> Any:
        """Blocks until the Ray driver sends a message of this kind, and returns its value. Use it before jobs start."""
        failure, deadline = f"the Ray cluster at {self._address}", time.monotonic() + SILENCE_SECONDS + seconds
        try:
            while (message := self._client.wire.receive())[0] != kind:
                if message[0] == "fault":
                    raise TipcError(f"cannot use {failure}: {message[1]}")
                if time.monotonic() > deadline:
                    raise TimeoutError
                self._hear_driver(message)
        except TimeoutError:
            raise TipcError(f"{failure} gave no answer in {SILENCE_SECONDS} s") from None
        except OSError:
            raise TipcError(f"cannot use {failure}: {self._client.last_error()}") from None
        return message[1]

    def _read_driver(self) -> None:
        wire = self._client.wire
        try:
            wire.fill()
        except OSError:
            self._drop(wire.connection)
            self._halt(f"lost the Ray cluster at {self._address}: {self._client.last_error()}")
        while message := wire.take():
            self._hear_driver(message)

    def _hear_driver(self, message: list[Any]) -> None:
        self._heard_at = self._now()
        match message:
            case ["nodes", nodes]:
                self._nodes = nodes
                for queued in [submission for submission in self._submissions.values() if not submission.node]:
                    if shortage := self._shortage(queued.launch.cards, queued.launch.cpus):
                        self._withdraw(queued, shortage)
            case ["failed", token, why, is_out_of_memory] if submission := self._submissions.get(token):
                submission.has_failed, submission.is_out_of_memory = True, is_out_of_memory
                if submission.node:
                    self._expect_end(submission, self._grace + _CLEAN_UP_SECONDS if submission.worker else 0)
                else:
                    self._end(Ended(submission.launch, None, f"Ray could not start it: {why}", lost=True))
            case ["fault", why]:
                self._halt(f"cannot use the Ray cluster at {self._address}: {why}")

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection, _ = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:
            self._halt(f"cannot take the connection of a Ray worker: {error.strerror}")
            return
        connection.settimeout(ANSWER_SECONDS)
        configure(connection)
        worker = _Worker(Wire(connection))
        self._workers.add(worker)
        self._unproven[worker] = self._now() + _KEY_SECONDS
        self._listen(connection, lambda: self._read_worker(worker))

    def _read_worker(self, worker: _Worker) -> None:
        try:
            if worker in self._unproven:
                self._check_key(worker)
            else:
                worker.wire.fill()
        except OSError:
            self._disconnect(worker)
        while (message := worker.wire.take()) is not None:  # Output can be empty.
            self._hear_worker(worker, message)

    def _check_key(self, worker: _Worker) -> None:
        connection = worker.wire.connection
        worker.key += (more := connection.recv(KEY_BYTES - len(worker.key)))
        if hmac.compare_digest(worker.key, self._worker_key):
            del self._unproven[worker]
            connection.sendall(self._tipc_key)
            worker.wire.send("environment", portable(os.environ), SLURM_TASK_VARIABLES)
        elif not more or len(worker.key) == KEY_BYTES:
            raise ConnectionRefusedError

    def _hear_worker(self, worker: _Worker, message: bytes | list[Any]) -> None:
        match message, worker.submission:
            case ["offer", token, *facts], _ if submission := self._submissions.get(token):
                submission.worker, worker.submission = worker, submission
                self._consider(submission, Offer(*facts))
            case ["offer", *_], _:
                self._send(worker, "decline")
            case bytes(data), _Task(launch):
                self._reports.append(Output(launch, data))
            case ["paused"], _Task() as submission:
                submission.is_paused = True
            case ["exited"], _Task() as submission:
                submission.has_exited = True
            case ["ended", by_itself, *facts], _Task() as submission:
                worker.submission, submission.has_exited = None, by_itself
                self._end(ended(submission.launch, Exit(*facts)))

    def _answer_offer(self, submission: _Task, command: Command | None) -> None:
        if (worker := submission.worker) and command:
            self._send(worker, "run", *command)
        elif worker:
            submission.worker = worker.submission = None
            self._send(worker, "decline")

    def _ask_for_stacks(self, submission: _Task) -> None:
        if submission.worker:
            self._send(submission.worker, "hung")

    def _send_pause(self, submission: _Task, paused: bool) -> None:
        if submission.worker:
            self._send(submission.worker, "pause", paused)

    def _send(self, worker: _Worker, *message: Any) -> None:
        log.debug("telling a Ray worker: %s", message[0])  # The rest of a message may hold the job's environment.
        try:
            worker.wire.send(*message)
        except OSError:
            with suppress(OSError):  # The shutdown makes the next read notice the failure too.
                worker.wire.connection.shutdown(socket.SHUT_RDWR)

    def _disconnect(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        self._unproven.pop(worker, None)
        self._drop(worker.wire.connection)
        if submission := worker.submission:
            submission.worker = worker.submission = None
            self._expect_end(submission, 0 if submission.has_failed or submission.is_stopped else _CAUSE_SECONDS)

    def _give_up(self, submission: _Task) -> None:
        if submission.worker:
            self._disconnect(submission.worker)
        launch, node = submission.launch, submission.node or "unknown"
        if submission.is_out_of_memory:
            self._end(Ended(launch, None, f"Ray ended it, as node {node} was running out of memory"))
        else:
            self._end(Ended(launch, None, f"node {node} was lost, or Ray's worker on it", lost=True))

    def _supervise(self, now: float) -> None:
        for submission in list(self._submissions.values()):
            if now >= submission.give_up_at:
                self._give_up(submission)
        # Port scanners and health checks connect too, and would use up tipc's file descriptors.
        for worker, deadline in list(self._unproven.items()):
            if now > deadline or len(self._unproven) > len(self._submissions) + _SPARE_CONNECTIONS:
                self._disconnect(worker)
        if now > self._heard_at + SILENCE_SECONDS:
            self._halt(f"the Ray cluster at {self._address} gave no answer in {SILENCE_SECONDS} s")
