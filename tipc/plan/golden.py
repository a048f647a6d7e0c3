"""Refuses an --update-golden whose outcome would depend on the order of the jobs."""

import os
from dataclasses import replace

from tipc.errors import TipcError
from tipc.model.paths import real_outputs, updated_files
from tipc.plan.suite import Suite


def check_update(suite: Suite) -> None:
    """Refuses an --update-golden in which two jobs would write the same stored file, or no job would write one."""
    writers: dict[str, str] = {}
    outputs: dict[str, str] = {}
    for job in suite.reselected(replace(suite.selection, shard=None)).jobs():  # Shards must not clash either.
        outputs |= dict.fromkeys(real_outputs(job), job.id)
        for path in updated_files(job.rules):
            if (real := os.path.realpath(path)) in writers:
                advice = "put the axes in the path, or select the one that counts with --where or --only"
                raise TipcError(f"--update-golden: {writers[real]} and {job.id} would both write {path}; {advice}")
            writers[real] = job.id
    if not writers:
        raise TipcError("--update-golden: no selected job has a `golden` file, or a `with` file in `agree`")
    for real, writer in writers.items():
        folder = real
        while folder not in outputs and folder != "/":
            folder = os.path.dirname(folder)
        if folder in outputs and outputs[folder] != writer:
            made = f"{os.path.relpath(real)} is no stored file, as {outputs[folder]} makes it"
            raise TipcError(f"--update-golden: {made}; leave out {writer}")
