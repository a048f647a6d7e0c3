"""Says where a job's files lie."""

import hashlib
import os
import re
from collections.abc import Callable

from tipc.model.job import Allocation, Job, NeededJob
from tipc.model.rules import Rules

_PLACEHOLDER = re.compile(r"@(?:job|needs\.[\w.-]+)\.\w+@").search
_UNSAFE = re.compile(r"[^\w=,.+-]+", re.ASCII)


def file_name(job_id: str) -> str:
    """Returns a name for the job that is readable, unique, and short enough for any file system."""
    file, _, rest = job_id.partition(":")
    words = _UNSAFE.sub("_", f"{file.rpartition('/')[2]}:{rest}").lstrip(".-")
    return f"{words[:120]}-{hashlib.blake2s(job_id.encode(), digest_size=5).hexdigest()}"


def job_folder(run_folder: str, job_id: str) -> str:
    """Returns a job's own folder, `job.dir`. The name has no `=` or `,`, since those break Hydra's `dir=PATH`."""
    return os.path.join(run_folder, "jobs", re.sub("[=,+]", "_", file_name(job_id)))


def in_folders(job: Job, folder_of: Callable[[str], str]) -> Job:
    """Returns the job with `job.dir` and each `needs.STEP.dir` filled in. `folder_of` maps a job id to its folder."""
    needs = {step: NeededJob(folder_of(job_id), "", 0) for step, job_id in job.named_needs.items()}
    return job.allocated(Allocation(folder=folder_of(job.id), needs=needs))


def updated_files(rules: Rules) -> list[str]:
    """Returns the files that --update-golden writes. It leaves out any whose path is not known until the job runs."""
    return [path for path in rules.stored if not _PLACEHOLDER(path)]


def real_outputs(job: Job, compared: bool = False) -> dict[str, str]:
    """Lists the output files that another job could overwrite, which are those outside `job.dir`.

    The result looks like `{"/project/out/a.npy": "out/a.npy"}`: the real path, and the path as the matrix gives it.
    """
    found = {}
    # `compared` narrows the list to the files that `agree` compares with those of a reference job.
    for path in job.rules.compared if compared else job.rules.outputs:
        if "@job.dir@" not in path:
            real = path
            for step, job_id in job.named_needs.items():
                real = real.replace(f"@needs.{step}.dir@", job_folder("/@run@", job_id))
            found[os.path.realpath(real)] = path
    return found
