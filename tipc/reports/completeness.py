"""Why some run folders do not add up to one run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from tipc.errors import listing
from tipc.model.results import Results

_MOST_NAMED = 100


def gaps(runs: Sequence[Results]) -> Iterator[str]:
    plans: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    for run in runs:
        for shard in run.shards:
            plans[shard.plan, shard.of].add(shard.number)
    for (plan, count), numbers in plans.items():
        missing = [f"{n}/{count}" for n in islice((n for n in range(1, count + 1) if n not in numbers), _MOST_NAMED)]
        if missing:
            text = f"shard {missing[0]} is missing" if len(missing) == 1 else f"shards {listing(missing)} are missing"
            folders = [run.folder for run in runs if any(shard.plan == plan for shard in run.shards)]
            yield text if len(plans) == 1 else f"{text} for {listing(folders)}, as the others are from another plan"
        # Two nights of one suite have the same plan, so last night's shard could stand in for a missing one.
        commits = {run.commit: run for run in runs if run.commit and any(shard.plan == plan for shard in run.shards)}
        if len(commits) > 1:
            places = (f"{run.folder} at {commit[:8]}" for commit, run in commits.items())
            yield f"the shards ran at different commits: {listing(places)}"
    pairs = combinations([(run, {job.id for job in run.jobs}) for run in runs], 2)
    repeats = [run.folder for one, other in pairs if _repeat_each_other(*one, *other) for run in (one[0], other[0])]
    if repeats:
        yield f"{listing(dict.fromkeys(repeats))} repeat the same jobs, so they are not parts of one run"


def _repeat_each_other(one: Results, its_ids: set[str], other: Results, other_ids: set[str]) -> bool:
    if one.mode != other.mode or its_ids.isdisjoint(other_ids):
        return False
    if one.shards and other.shards:
        is_one_plan = {shard[1:] for shard in one.shards} == {shard[1:] for shard in other.shards}
        return not is_one_plan or not set(one.shards).isdisjoint(other.shards)
    # Parts that were selected by hand may share the jobs that they need.
    return not (one.partial and other.partial) or its_ids == other_ids
