"""Summarises a hung job's stack dumps: groups identical stacks, and puts the likeliest cause of the hang first."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tipc.model.results import Stack
from tipc.processes.command import Dump
from tipc.text import strip_controls

_THREAD = re.compile(r"^(?:Current thread|Thread|Stack) .*\(most recent call first\):$", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line .*$', re.MULTILINE)
_ESCAPE = re.compile(r"\\x[0-9a-f]{2}|\\u[0-9a-f]{4}")
_NOT_THE_JOBS = re.compile(r"/tipc/warm/inside/|runpy(\.py|>)$")
_RANK, _OTHER, _LAUNCHER, _HELPER = range(4)  # Processes are shown in this order of their roles.


class _Process(NamedTuple):
    role: int
    order: tuple[int, int]  # Processes sort by rank, and then by process id.
    name: str
    threads: list[str]  # Each string holds one thread's frames, and the main thread comes first.
    problem: str


def stacks_of(dumps: Sequence[Dump], mask: Callable[[str], str]) -> list[Stack]:
    """Groups a hung job's processes by where they are stuck, and returns one `Stack` for each group."""
    by_id = {dump.pid: dump for dump in dumps if "multiprocessing/resource_tracker.py" not in dump.text}
    groups = defaultdict(list)
    for process in sorted(_process(dump, by_id) for dump in by_id.values()):
        # Only the main thread counts, since one rank often has an extra thread, as for a progress bar.
        groups[process.threads[0] if process.threads else process.problem].append(process)
    return [
        Stack(tuple(mask(process.name) for process in group), mask("\n".join(_lines(group))))
        for group in sorted(groups.values(), key=_oddness)
    ]


def _process(dump: Dump, by_id: Mapping[int, Dump]) -> _Process:
    threads, parent = _threads(dump.text), by_id.get(dump.parent)
    script, children = _script(dump), [each for each in by_id.values() if each.parent == dump.pid]
    # Under Lightning, rank 0 has no variable that says so, and starts its own script again for the other ranks.
    started = {each.rank for each in children if each.rank and threads and _script(each) == script}
    if is_first_rank := bool(not dump.rank and "1" in started and "0" not in started):
        dump = dump._replace(rank="0")
    name = f"rank {dump.rank}" if dump.rank else f"{script} (pid {dump.pid})"
    if parent and _is_helper(dump, parent):
        role, name = _HELPER, f"pid {dump.pid} of {f'rank {dump.rank}' if dump.rank else script}"
    elif not is_first_rank and any(not _is_helper(each, dump) for each in children):
        role = _LAUNCHER
    else:
        role = _RANK if dump.rank else _OTHER
    order = int(dump.rank or 0), dump.pid
    return _Process(role, order, name, threads, f"no stack: {dump.problem or 'it did not answer'}")


def _script(dump: Dump) -> str:
    return os.path.basename(_FRAME.findall(threads[0])[-1]) if (threads := _threads(dump.text)) else "python"


def _is_helper(dump: Dump, parent: Dump) -> bool:
    """Says whether a process is a helper of its parent, such as a data loader's worker, and not a rank of its own."""
    return bool(dump.rank and dump.rank == parent.rank) or " in _worker_loop\n" in dump.text


def _threads(text: str) -> list[str]:
    """Splits a `faulthandler` dump into the frames of each thread, with the main thread first."""
    text = strip_controls(_ESCAPE.sub(_unescaped, text))
    threads = (
        "\n".join(frame[0] for frame in _FRAME.finditer(thread) if not _NOT_THE_JOBS.search(frame[1]))
        for thread in reversed(_THREAD.split(text)[1:])
    )
    return list(filter(None, threads))


def _unescaped(escape: re.Match[str]) -> str:
    character = chr(int(escape[0][2:], 16))
    return character if character.isprintable() else escape[0]


def _oddness(group: list[_Process]) -> tuple[int, int, bool]:
    """Returns a sort key that puts the processes most likely to have caused the hang first.

    If seven ranks are stuck in one place and the eighth in another, the seven are probably waiting for the eighth.
    """
    first = group[0]
    waits = bool(first.threads) and "/distributed/" in first.threads[0].partition("\n")[0]
    # Ranks come first, and small groups before large ones. In a tie, a group inside distributed code comes last.
    return first.role if first.threads else _HELPER + 1, sum(each.role == first.role for each in group), waits


def _lines(group: list[_Process]) -> Iterator[str]:
    if not group[0].threads:
        yield group[0].problem
        return
    yield f"main thread, most recent call first:\n{group[0].threads[0]}"
    owners = defaultdict(list)
    for process in group:
        for thread in dict.fromkeys(process.threads[1:]):
            owners[thread].append(process.name)
    for thread, names in owners.items():
        yield f"another thread{'' if len(names) == len(group) else ' of ' + ', '.join(names)}:\n{thread}"
