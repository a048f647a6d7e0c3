"""Selects the jobs for `--since REF`: those whose files differ from the merge base, and those that depend on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tipc.model.job import Target
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.store.journal_reader import key_of


def select_since(suite: Suite, for_all: Sequence[str]) -> Suite | None:
    """Narrows the suite to the jobs that `--since` selects, or returns `None` if there are none.

    The result lists the jobs by id, so that `--resume` takes the same jobs even after the diff has changed.
    """
    selection = suite.selection
    if selection.since is None:
        return suite
    from tipc.reuse.since import touched

    whole = suite.reselected(replace(selection, shard=None, lengths=None))
    if next(whole.jobs(), None) is None:
        raise whole.why_empty()
    origins = {planner.key: planner.spec.origin for planner in suite.planners}
    files = {key: [*filter(None, [origin.file]), *origin.included] for key, origin in origins.items()}
    affected = _with_followers(whole, touched(whole.jobs(), selection.since, for_all, files))
    if not (ids := tuple(job_id for job_id in whole.selected_ids() if job_id in affected)):
        return None
    chosen = suite.reselected(
        Selection(only=ids, shard=selection.shard, lengths=selection.lengths, since=selection.since)
    )
    return chosen if next(chosen.jobs(), None) else None


def _with_followers(suite: Suite, ids: set[str]) -> set[str]:
    steps = {planner.key: planner.steps for planner in suite.planners}
    followers: defaultdict[Target, list[str]] = defaultdict(list)
    for job in suite.jobs():
        # The selector brings just those clean-ups that have the values of a selected job.
        for target in () if steps[job.key.file][job.step].is_clean_up else job.follows:
            followers[target].append(job.id)
    found, stack = set(ids), list(ids)
    while stack:
        for target in key_of(stack.pop()).targets:
            new = set(followers.pop(target, ())) - found
            found |= new
            stack += new
    return found
