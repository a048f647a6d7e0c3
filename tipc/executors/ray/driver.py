"""Runs as a helper process that joins the Ray cluster and submits tipc's tasks. Ray calls this a driver.

tipc cannot do this in its own process. Ray takes over the signal handlers, cannot be interrupted while it connects, and
exits the process if the cluster goes away.
"""

import functools
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
import ray.cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tipc import processes
from tipc.executors.ray import wire, worker
from tipc.executors.ray.wire import Wire
from tipc.executors.ray.worker import Run, serve
from tipc.processes import tree

_SENT_BY_VALUE = (processes, wire, worker)  # Workers may not have tipc.
_TASK_POLL_SECONDS = 0.2
_NODE_POLL_SECONDS = 1.0


class _RayDriver:
    def __init__(self, wire: Wire) -> None:
        self._wire, self._sending = wire, threading.Lock()
        self._tasks: dict[str, Any] = {}  # The keys are the launches' tokens.

    def run(self) -> None:
        ray.init(os.environ["RAY_ADDRESS"], log_to_driver=False)
        self._report_nodes()
        self._tell("ready", ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]
        _, host, port, keys, grace, needs = self._wire.receive()
        run = Run(host, port, bytes.fromhex(keys[0]), bytes.fromhex(keys[1]), grace)

        def tipc_job(token: str, wants_port: bool, paths: list[str]) -> str | None:
            return serve(run, token, wants_port, paths)

        # Without max_calls=0, each task with a card would cost a new worker. Retries are tipc's to decide.
        task = ray.remote(max_calls=0, max_retries=0)(tipc_job)
        task_with = functools.cache(lambda cards, cpus: task.options(num_cpus=cpus, num_gpus=cards, resources=needs))
        self._repeat(self._report_failures, _TASK_POLL_SECONDS)
        self._repeat(self._report_nodes, _NODE_POLL_SECONDS)
        while True:
            match self._wire.receive():
                case ["submit", token, cards, cpus, wants_port, paths]:
                    self._tasks[token] = task_with(cards, cpus).remote(token, wants_port, paths)
                case ["cancel", token] if queued := self._tasks.pop(token, None):
                    ray.cancel(queued)
                case ["reclaim", tokens]:
                    self._tell("reclaimed", _reclaim(tokens, grace))

    def give_up(self, error: Exception) -> None:
        self._tell("fault", _first_line(error))

    def _tell(self, *message: Any) -> None:
        with self._sending:
            self._wire.send(*message)

    def _repeat(self, action: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            try:
                while True:
                    time.sleep(seconds)
                    action()
            except Exception as error:
                self.give_up(error)

        threading.Thread(target=loop, daemon=True).start()

    def _report_nodes(self) -> None:
        self._tell("nodes", [node["Resources"] for node in _live_nodes()])

    def _report_failures(self) -> None:
        tokens = {task: token for token, task in self._tasks.copy().items()}
        done = ray.wait(list(tokens), num_returns=len(tokens), timeout=0)[0] if tokens else []
        for task in done:
            self._tasks.pop(tokens[task], None)
        with suppress(ray.exceptions.RayError):
            if not any(ray.get(done)):  # Failures are rare, and one call is far cheaper than one for each task.
                return
        for task in done:
            try:
                if fault := ray.get(task):
                    self._tell("fault", fault)
            except ray.exceptions.RayError as error:
                is_out_of_memory = isinstance(error, ray.exceptions.OutOfMemoryError)
                self._tell("failed", tokens[task], _first_line(error), is_out_of_memory)


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def _reclaim(tokens: list[str], grace: float) -> int:
    end_jobs = ray.remote(num_cpus=0)(tree.end_jobs)
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in _live_nodes())
    return sum(ray.get([end_jobs.options(scheduling_strategy=place).remote(tokens, grace) for place in places]))


def _first_line(error: Exception) -> str:
    cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
    return str(cause).strip().partition("\n")[0][:300] or type(cause).__name__


def main(descriptor: int) -> None:
    for module in _SENT_BY_VALUE:
        ray.cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
    driver = _RayDriver(Wire(socket.socket(fileno=descriptor)))
    try:
        driver.run()
    except ConnectionResetError:
        pass  # tipc has finished, or was killed.
    except Exception as error:
        driver.give_up(error)
    finally:
        os._exit(0)  # Ray then drops this driver's tasks. `ray.shutdown` would hang on a lost cluster.
