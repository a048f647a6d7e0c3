"""Where a job's files lie in a run folder."""

import hashlib
import os
import re
from collections.abc import Callable

from tipc.model.job import Allocation, Job, NeededJob
from tipc.model.rules import Rules

_PLACEHOLDER = re.compile(r"@(?:job|needs\.[\w.-]+)\.\w+@").search
_UNSAFE = re.compile(r"[^\w=,.+-]+", re.ASCII)


def file_name(job_id: str) -> str:
    """Readable, short enough for any file system, and unique."""
    file, _, rest = job_id.partition(":")
    words = _UNSAFE.sub("_", f"{file.rpartition('/')[2]}:{rest}").lstrip(".-")
    return f"{words[:120]}-{hashlib.blake2s(job_id.encode(), digest_size=5).hexdigest()}"


def job_folder(run_folder: str, job_id: str) -> str:
    """`job.dir`. Its name has no `=` or `,`, which would break an option such as Hydra's `dir=PATH`."""
    return os.path.join(run_folder, "jobs", re.sub("[=,+]", "_", file_name(job_id)))


def in_folders(job: Job, folder_of: Callable[[str], str]) -> Job:
    """The job with the real paths of its own folder and of those that it needs, and all else as planned."""
    needs = {step: NeededJob(folder_of(job_id), "", 0) for step, job_id in job.named_needs.items()}
    return job.allocated(Allocation(folder=folder_of(job.id), needs=needs))


def updated_files(rules: Rules) -> list[str]:
    """Those that --update-golden writes, of a job as planned. One that depends on the run is compared as usual."""
    return [path for path in rules.stored if not _PLACEHOLDER(path)]


def real_outputs(job: Job, compared: bool = False) -> dict[str, str]:
    """Those that another job could name too: for each, a path that is the same for both, and the path as planned.

    With `compared`, only those that are compared between a variant and its reference.
    """
    found = {}
    for path in job.rules.compared if compared else job.rules.outputs:
        if "@job.dir@" not in path:
            real = path
            for step, job_id in job.named_needs.items():
                real = real.replace(f"@needs.{step}.dir@", job_folder("/@run@", job_id))
            found[os.path.realpath(real)] = path
    return found
