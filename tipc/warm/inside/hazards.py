"""Finds side effects of an import that make forking unsafe, such as an open file or a running thread."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
import sys
import time

from tipc.processes.supervisor import has_children
from tipc.warm.inside.libraries import mappings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_DRIVERS = tuple(
    f"/dev/{name}" for name in ["nvidia", "kfd", "dri/", "dxg", "accel", "davinci", "devmm_svm", "hisi_hdc", "xpu"]
)
_STATELESS = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_FORK_SAFE_THREADS = ("jemalloc_bg_thd",)
_FORK_SAFE_MEMORY = "/__KMP_REGISTERED_LIB_"  # OpenMP uses this shared memory only to note that it is loaded.


def descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        try:
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
        except OSError:  # This was the descriptor that `listdir` itself used.
            continue
    return found


def find_hazard(own: dict[int, str]) -> str | None:
    """Returns why forking is unsafe, such as "leaves a process running", or `None` if it is safe.

    `own` holds the descriptors that were open before the imports.
    """
    has_process = _lasts(has_children)
    # `subprocess` keeps the pipes of a process that nobody waited for, until it is told to clean up.
    getattr(sys.modules.get("subprocess"), "_cleanup", bool)()
    now = descriptors()
    opened = [target for number, target in now.items() if own.get(number) != target]
    for path in [*opened, *(path for _, path in mappings())]:
        if any(driver in path for driver in _DRIVERS) and (path in opened or path.startswith("/dev/")):
            return f"opens the GPU driver ({path}), which a fork cannot use"
    if any(now.get(number) != target for number, target in own.items()):
        return "redirects or closes a standard stream"
    if has_process:
        return "leaves a process running"
    if _has_threads():
        return "starts a thread, which a fork would lose"
    for target in opened:
        if target not in _STATELESS:
            what = (
                target
                if target.startswith("/")
                else f"a {target.partition(':')[0].replace('anon_inode', 'descriptor')}"
            )
            return f"leaves {what} open, which the jobs would share"
    if any(access[1::2] == "ws" and _FORK_SAFE_MEMORY not in path for access, path in mappings()):
        return "makes shared memory or a lock, which the jobs would share"
    if any(signal.getitimer(timer)[0] for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)):
        return "sets a timer, which a fork would lose"
    if sys.gettrace() or sys.getprofile():
        return "happens under a tracer or a profiler"
    return None


def _has_threads() -> bool:
    if len(sys._current_frames()) > 1:
        return True
    # OpenBLAS ends its threads at a fork, and starts them again when they are needed.
    pid = os.fork()
    if not pid:
        os._exit(0)
    os.waitpid(pid, 0)
    return _lasts(lambda: sum(name not in _FORK_SAFE_THREADS for name in _thread_names()) > 1)


def _lasts(condition: Callable[[], bool]) -> bool:
    """Says whether a condition stays true for 0.2 s. A process or thread that has finished may take a moment to go."""
    for _ in range(20):
        if not condition():
            return False
        time.sleep(0.01)
    return True


def _thread_names() -> list[str]:
    names = []
    for thread in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{thread}/comm", "rb") as file:
                names.append(os.fsdecode(file.read().strip()))
        except OSError:
            continue
    return names
