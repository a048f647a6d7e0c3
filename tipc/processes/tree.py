"""Finds and signals every process that belongs to one job.

Normally these are the descendants of the job's supervisor process. But the supervisor may have been killed, so tipc
also looks for processes in the job's session, and for those with the job's TIPC_JOB_TOKEN in their environment.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Iterable

from tipc.processes.supervisor import process_name
from tipc.processes.table import Process, ProcessTable, read_process


class ProcessTree:
    def __init__(self, token: str, table: ProcessTable, supervisor: int | None = None) -> None:
        """Tracks the job whose TIPC_JOB_TOKEN is `token`.

        `supervisor` is the id of the process that started the job. Without it, that process is found by its name.
        """
        self._token, self._table, self._supervisor = token, table, supervisor
        self._members: list[Process] = []
        self._asked: set[tuple[int, int]] = set()
        self.has_supervisor = False  # The last search found the supervisor alive.

    def is_alive(self) -> bool:
        """Says whether any of the job's processes may still be running.

        The list of processes is cached, so call `ProcessTable.expire` before you ask again.
        """
        if not self._members:
            self._search()
            return bool(self._members)
        # A process may have left a child since the table was read. So even if none is left, the next call must search.
        self._members = [process for process in self._members if send(process, 0)]
        return True

    def processes(self) -> list[Process]:
        self._search()
        return self._members

    def end(self, force: bool) -> None:
        """Sends SIGTERM to each process that has not had it yet. With `force`, sends SIGKILL to all of them instead."""
        self._search()
        for process in _parents_first(self._members):
            if force or process[:2] not in self._asked:
                self._asked.add(process[:2])
                send(process, signal.SIGKILL if force else signal.SIGTERM)
                send(process, signal.SIGCONT)  # A paused process needs this to act on SIGTERM.

    def signal_all(self, number: int) -> None:
        """Signals every process of the job.

        It searches again until it finds no new process, since one may fork just before it is signalled.
        """
        reached: set[tuple[int, int]] = set()
        for _ in range(20):
            self._table.expire()
            self._search()
            if not (new := [process for process in self._members if process[:2] not in reached]):
                return
            for process in new:
                reached.add(process[:2])
                send(process, number)

    def _search(self) -> None:
        known, name = {process[:2] for process in self._members}, process_name(self._token).encode()
        children: dict[int, list[Process]] = {}
        found, supervisors = [], set()
        for process in self._table.processes():
            if process.pid == process.session and (process.pid == self._supervisor or process.name == name):
                supervisors.add(process)
                found.append(process)
            elif (
                process.session == self._supervisor or process[:2] in known or self._table.token(process) == self._token
            ):
                found.append(process)
            else:
                children.setdefault(process.parent, []).append(process)
        for process in found:
            found += children.pop(process.pid, ())
        self.has_supervisor = bool(supervisors)
        self._members = [
            each for each in found if each not in supervisors and each.pid != os.getpid() and _may_signal(each)
        ]


def _parents_first(processes: list[Process]) -> list[Process]:
    """Sorts parents before children. Sorting by process id would not do that, since ids wrap around.

    If a shell's child were ended first, the shell would run its next command, or exit without running its trap.
    """
    ids, children = {process.pid for process in processes}, defaultdict(list)
    for process in processes:
        children[process.parent if process.parent in ids else None].append(process)
    ordered = children.pop(None, [])
    for process in ordered:
        ordered += children.pop(process.pid, ())
    return ordered + [process for rest in children.values() for process in rest]


def _may_signal(process: Process) -> bool:
    """Says whether tipc has permission to signal a process.

    tipc must not wait for a process that it cannot end, such as one under `sudo`.
    """
    try:
        os.kill(process.pid, 0)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def send(process: Process, number: int) -> bool:
    """Signals a process and returns whether that worked. Sends nothing if another process has since taken its id."""
    if not (now := read_process(process.pid)) or now.born != process.born:
        return False
    try:
        os.kill(process.pid, number)
    except OSError:
        return False
    return True


def end_jobs(tokens: Iterable[str], grace: float) -> int:
    """Ends any jobs still running from an earlier run, waits until they are gone, and returns how many there were."""
    table = ProcessTable()
    trees = [ProcessTree(token, table) for token in tokens]
    alive = [tree for tree in trees if tree.is_alive()]
    found = len(alive)
    deadline = time.monotonic() + grace
    while alive:
        for tree in alive:
            # A supervisor has sent SIGTERM already, and a second one would cut the job's clean-up short.
            if (force := time.monotonic() > deadline) or not tree.has_supervisor:
                tree.end(force)
        time.sleep(0.05)
        table.expire()
        alive = [tree for tree in alive if tree.is_alive()]
    # A supervisor outlives its job by a moment, in which the killed run still seems to be going.
    while any(tree.is_alive() or tree.has_supervisor for tree in trees) and time.monotonic() < deadline + 1:
        time.sleep(0.02)
        table.expire()
    return found
