"""Counts the processors that tipc may use, and says how many threads a job should start on them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tipc.model.job import Job

THREADS_VARIABLE = "OMP_NUM_THREADS"
_LAUNCHER = re.compile(r"\b(torchrun|distributed\.(run|launch)|accelerate launch|mpirun|mpiexec)\s")


def usable_processors(root: Path = Path("/")) -> int:
    """Counts the processors that this process may run on, capped by any control group's CPU quota."""
    return max(1, min([len(os.sched_getaffinity(0)), *_quotas(root)]))


def threads_for(job: Job, equal_part: int | None = None) -> int | None:
    """Returns the job's OMP_NUM_THREADS, or `None` to leave the variable alone.

    If the step does not set `cpus`, the job gets `equal_part`, its equal share of the machine's processors.
    """
    # Every worker of a job reads the variable, and a job usually has one worker for each card.
    threads = max(1, job.rules.cpus // max(1, job.width)) if job.rules.cpus else equal_part
    if threads is None or THREADS_VARIABLE in job.env:
        return None
    # Without cards, tipc cannot count a launcher's workers. Each then gets one thread, as torchrun would give it.
    return 1 if threads > 1 and not job.width and _LAUNCHER.search(job.command) else threads


def _quotas(root: Path) -> Iterator[int]:
    """Yields every cgroup CPU quota that applies to this process, as a whole number of processors."""
    lines = []
    with suppress(OSError):
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers:  # This is version 2 of control groups.
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):  # A container may see only the topmost group.
            with suppress(OSError, ValueError):  # A group with no quota has no such file, or says "max" or -1.
                quota, period = map(int, " ".join((root / mount / folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield quota // period
