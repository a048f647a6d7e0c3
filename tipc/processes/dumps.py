"""Gets the stacks of a hung job's Python processes, without needing permission to trace them.

There are two ways. Most processes have loaded tipc's `sitecustomize.py`, which writes their stacks to a file when they
get a signal. The others are sent SIGABRT, so that Python prints their stacks as they die. A process with a SIGTERM
handler gets a chance to clean up before it is aborted.

`dump_stacks` in `slurm/node.sh` repeats the first way in bash, so change the two together.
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

_SIGNAL = 61  # `hangs/hook/sitecustomize.py` listens for this signal.
_SECONDS = 3  # All processes together get this long to answer the signal, and as long again to abort.
_QUIET_SECONDS = 0.2  # A dump has no end marker, so it counts as complete after this much silence.
_MOST_BYTES = 1 << 20
_ABORTED = b"Fatal Python error: Aborted"
_SPARED = "it handles SIGTERM, so it was not aborted for one; set PYTHONPATH only in `env` to get it"


def collect(
    tree: ProcessTree, output: int | None, on_output: Callable[[bytes], None], dumps: dict[int, Dump]
) -> Generator[None]:
    """Collects the stacks of the job's Python processes into `dumps`. Yields whenever it has to wait.

    Some processes print their stacks to the job's `output` pipe, so do not read that pipe until this has finished.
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
    """Aborts the processes that have survived SIGTERM, to get their stacks.

    `collect` does not abort a process with a SIGTERM handler, since that handler should get to clean up first.
    """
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
    if processes:  # Pausing keeps a launcher and the other ranks from reacting to the first abort.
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
    """Signals each process to write its stacks to its file in `files`, and reads them into `dumps`."""
    with ExitStack() as stack:
        opened = {}
        for process, path in files.items():  # The files are opened first, in case the signal makes a process exit.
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
    # The SIGTERM handler of a PyTorch data loader's worker only exits.
    if _catches(process, signal.SIGTERM) and process.name != b"pt_data_worker":
        return _SPARED
    return ""


def _abort(process: Process, output: int | None, deadline: float) -> Generator[None, None, bytes]:
    """Sends SIGABRT to a process, and returns what it prints as it dies, including its stacks.

    This reads the job's `output` pipe. In case the job has redirected the process's standard error elsewhere, it also
    reads that stream through /proc.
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
    """Returns the path of the file to which this process writes its stacks, or `None` if it has none."""
    folder = f"/proc/{process.pid}/fd"
    with suppress(OSError):
        # If a job runs tipc itself, a process may have several such files. It writes only to the last one.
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
