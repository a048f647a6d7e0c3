"""Gets the stacks of a job's Python processes, without needing permission to trace them.

A process that has loaded `hangs/hook/sitecustomize.py` is sent a signal, writes its stacks to a file, and lives on.
`dump_stacks` in `slurm/node.sh` does the same, so the two must change together.

A process that has only Python's fault handler must be aborted to print its stacks. If it handles SIGTERM, it is spared
at first, so that it can clean up when the job is stopped.
"""

import os
import re
import resource
import signal
import stat
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress

from tipc.processes.command import RANK_VARIABLES, Dump
from tipc.processes.table import Process, read_file
from tipc.processes.tree import ProcessTree, send

_SIGNAL = 61  # as in the hook
_SECONDS = 3  # for each round of asking or aborting, whatever the number of processes
_QUIET_SECONDS = 0.2  # nothing marks the end of a dump
_MOST_BYTES = 1 << 20
_ABORTED = b"Fatal Python error: Aborted"
_SPARED = "it handles SIGTERM, so it was not aborted for one; set PYTHONPATH only in `env` to get it"


def collect(
    tree: ProcessTree, output: int | None, on_output: Callable[[bytes], None], dumps: dict[int, Dump]
) -> Generator[None]:
    """Collects the stacks of the job's Python processes into `dumps`. Yields whenever it has to wait.

    Nothing else may read the job's `output` until it has finished.
    """
    files, doomed = {}, []
    for process in tree.processes():
        if (file := _hooks_file(process)) and _catches(process, _SIGNAL):
            files[process], problem = file, ""
        elif os.path.basename(_target(f"/proc/{process.pid}/exe")).startswith("python"):
            if not (problem := _why_not_abort(process)):
                doomed.append(process)
        else:
            continue
        dumps[process.pid] = Dump(process.pid, process.parent, _rank(process), problem=problem)
    yield from _ask(files, dumps)
    yield from _abort_each(doomed, tree, output, on_output, dumps)


def collect_from_survivors(
    tree: ProcessTree, output: int | None, on_output: Callable[[bytes], None], dumps: dict[int, Dump]
) -> Generator[None]:
    """Aborts the processes that `collect` spared and that outlived SIGTERM, to get their stacks before SIGKILL."""
    spared = {dump.pid for dump in dumps.values() if dump.problem == _SPARED}
    yield from _abort_each([each for each in tree.processes() if each.pid in spared], tree, output, on_output, dumps)


def _abort_each(
    processes: list[Process],
    tree: ProcessTree,
    output: int | None,
    on_output: Callable[[bytes], None],
    dumps: dict[int, Dump],
) -> Generator[None]:
    deadline = time.monotonic() + _SECONDS
    if processes:  # pause all, so that a launcher and the other ranks do not react to the first death
        tree.signal_all(signal.SIGSTOP)
    for process in processes:
        if time.monotonic() < deadline:
            with suppress(OSError):
                printed, mark, dump = (yield from _abort(process, output, deadline)).partition(_ABORTED)
                on_output(printed)
                dumps[process.pid] = dumps[process.pid]._replace(
                    text=(mark + dump).decode(errors="replace"), problem=""
                )


def _ask(files: dict[Process, str], dumps: dict[int, Dump]) -> Generator[None]:
    """Signals all the processes at once, and reads their stacks into `dumps`.

    Their stack files are opened before the signal, in case a process then exits.
    """
    with ExitStack() as stack:
        opened = {}
        for process, path in files.items():
            with suppress(OSError):
                opened[process] = stack.enter_context(open(path, "rb", buffering=0))
                opened[process].seek(0, os.SEEK_END)
        for process in opened:
            send(process, _SIGNAL)
        began = grew = time.monotonic()
        while opened and (now := time.monotonic()) < began + _SECONDS:
            for process, file in opened.items():
                if data := file.read(_MOST_BYTES):
                    dump, grew = dumps[process.pid], now
                    dumps[process.pid] = dump._replace(text=dump.text + data.decode(errors="replace"))
            if now > grew + _QUIET_SECONDS and all(dumps[process.pid].text for process in opened):
                return
            yield


def _why_not_abort(process: Process) -> str:
    if not _catches(process, signal.SIGABRT):
        return "it was started without tipc's PYTHONPATH, or with -E, -I or -S"
    if _catches(process, signal.SIGTERM) and process.name != b"pt_data_worker":  # whose handler only exits
        return _SPARED
    return ""


def _abort(process: Process, output: int | None, deadline: float) -> Generator[None, None, bytes]:
    """Aborts a process and returns what it printed.

    It also reads the process's standard error directly, since that may go to a file, or to a pipe whose reader is
    paused.
    """
    # A limit of one byte turns core dumps off even where the kernel pipes them to a program, which 0 does not.
    hard = resource.prlimit(process.pid, resource.RLIMIT_CORE)[1]
    resource.prlimit(process.pid, resource.RLIMIT_CORE, (1 if hard else 0, hard))
    with ExitStack() as stack:
        sources, printed = [] if output is None else [output], b""
        with suppress(OSError):
            mode = os.stat(path := f"/proc/{process.pid}/fd/2").st_mode
            if stat.S_ISREG(mode) or stat.S_ISFIFO(mode):
                sources.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                stack.callback(os.close, sources[-1])
                os.lseek(sources[-1], 0, os.SEEK_END)
        send(process, signal.SIGABRT)
        send(process, signal.SIGCONT)
        while True:
            # The `exe` link vanishes as the process begins to exit. Freeing its memory and card may take seconds more.
            is_over = not _target(f"/proc/{process.pid}/exe") or time.monotonic() > deadline
            for source in sources:
                with suppress(BlockingIOError):
                    printed += os.read(source, _MOST_BYTES)
            if is_over:
                return printed
            yield


def _hooks_file(process: Process) -> str | None:
    """Returns the file to which tipc's hook writes the process's stacks, or `None`.

    A nested tipc adds a hook of its own, so there may be several. The last one counts.
    """
    folder = f"/proc/{process.pid}/fd"
    with suppress(OSError):
        paths = (f"{folder}/{number}" for number in reversed(os.listdir(folder)))
        return next((path for path in paths if re.match("/(memfd:|tmp/)tipc-stacks", _target(path))), None)
    return None


def _target(link: str) -> str:
    with suppress(OSError):
        return os.readlink(link)
    return ""


def _catches(process: Process, number: int) -> bool:
    caught = re.search(rb"^SigCgt:\s*(\w+)", read_file(f"/proc/{process.pid}/status", 1 << 16), re.MULTILINE)
    return bool(caught and int(caught[1], 16) >> (number - 1) & 1)


def _rank(process: Process) -> str:
    environment = "\0" + read_file(f"/proc/{process.pid}/environ", 1 << 22).decode(errors="replace")
    ranks = (re.search(rf"\0{name}=([0-9]{{1,9}})\0", environment) for name in RANK_VARIABLES)
    return next((rank[1] for rank in ranks if rank), "")
