"""Explains why some of the matrices that were found have no job in a run."""

import os
from collections import deque
from dataclasses import replace

from tipc.plan.suite import Suite


def left_out_of(suite: Suite) -> dict[str, str]:
    """Maps the path of each matrix that has no job in the run to the reason, such as "no job is selected".

    Call it only after iterating over all of `suite.jobs()`.
    """
    whole = suite
    if suite.without_jobs and suite.selection.shard:  # Jobs in other shards count as being in the run.
        whole = suite.reselected(replace(suite.selection, shard=None, lengths=None))
        deque(whole.jobs(), maxlen=0)
    # A matrix that was built in code has no path.
    without_mode = {os.path.relpath(path): f"no mode {suite.mode}" for path in suite.without_mode if path}
    reason = "no job is selected" if suite.selection.filters else "no jobs"
    return suite.left_out | without_mode | dict.fromkeys(filter(None, whole.without_jobs), reason)
