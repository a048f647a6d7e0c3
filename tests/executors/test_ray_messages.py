"""How tipc reads what a Ray worker sends. These need no Ray."""

import socket
from types import SimpleNamespace

from tipc.executors.ray.executor import RayExecutor
from tipc.executors.ray.wire import Wire


def test_empty_output_does_not_hold_back_the_end_of_a_job():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        Wire(theirs).send_output(b"")
        Wire(theirs).send("ended")
        heard = []
        executor = SimpleNamespace(_unproven=(), _hear_worker=lambda _, message: heard.append(message))
        RayExecutor._read_worker(executor, SimpleNamespace(wire=Wire(ours)))
    assert heard == [b"", ["ended"]]
