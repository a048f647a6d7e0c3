"""Finds the passed jobs whose work a later step may have undone.

In a fresh run, nothing that comes `after` a job has run when that job starts. In a resumed run it may have: a clean-up
has removed what the set-up made, and the failed test would run again without it. So that set-up must run again too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from tipc.model.job import EdgeKind, Group, Job, Target
from tipc.store.last_runs import LastRuns

# A clean-up should be marked `always`. Of one that is not, only the words of its name and command can tell.
_REMOVES = re.compile(
    r"(?<![a-z])(rm|rmdir|rmtree|mv|unlink|remove|delete|clean|cleanup|tidy|teardown|down|stop|p?kill|prune|uninstall)"
    r"(?![a-z])"
)


def find_undone(
    jobs: Sequence[Job],
    selected: Collection[str],
    again: Sequence[Job],
    last_runs: LastRuns,
    is_intact: Callable[[Job], bool],
) -> tuple[set[str], set[str]]:
    """The ids of the undone jobs, and of all that will then run.

    `again` are the jobs that have to run anyway. `is_intact` says whether what a job `creates` is as it left it.
    """
    graph = _Edges(jobs)
    followers = [job for job in jobs if job.rules.always or any(isinstance(each, Group) for each in job.follows)]
    clean_ups = [job for job in followers if job.rules.always or _REMOVES.search(f"{job.step} {job.command}".lower())]
    followed, cleaned = graph.latest_follower(followers, last_runs), graph.latest_follower(clean_ups, last_runs)
    undone: set[str] = set()
    running, pending = {job.id for job in again}, list(again)
    searched: dict[tuple[float, float], set[Target]] = defaultdict(set)
    while pending:
        job = pending.pop()
        moments = followed.get(job.id, 0), cleaned.get(job.id, 0)
        more = list(graph.dependents(job))
        for earlier in graph.ancestors(job, searched[moments]) if moments[0] else ():
            ran = last_runs.latest([earlier.id])
            if earlier.is_service or earlier.id in running:
                continue
            if (ran < moments[0] and not is_intact(earlier)) if earlier.rules.creates else ran < moments[1]:
                undone.add(earlier.id)
                more.append(earlier)
        for other in more:
            if other.id in selected and other.id not in running:
                running.add(other.id)
                pending.append(other)
    return undone, running


class _Edges:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._members: defaultdict[Target, list[Job]] = defaultdict(list)
        self._dependents: defaultdict[Target, list[Job]] = defaultdict(list)
        for job in jobs:
            for target in job.key.targets:
                self._members[target].append(job)
            for target in job.follows:
                self._dependents[target].append(job)

    def dependents(self, job: Job) -> Iterator[Job]:
        """Each is given once, over all calls. A service that starts again outdates none of its clients."""
        for target in () if job.is_service else job.key.targets:
            yield from self._dependents.pop(target, ())

    def ancestors(self, job: Job, seen: set[Target], more: Sequence[Target] = ()) -> Iterator[Job]:
        """All that it follows, directly or not, but through no target in `seen`, to which they are added."""
        stack = [*_awaited(job), *more]
        while stack:
            if (target := stack.pop()) not in seen:
                seen.add(target)
                for other in self._members.get(target, ()):
                    yield other
                    stack += _awaited(other)

    def latest_follower(self, followers: Sequence[Job], last_runs: LastRuns) -> dict[str, float]:
        """For each job, when the last of those ran that should come after it."""
        found: dict[str, float] = {}
        seen: set[Target] = set()
        for follower in sorted(followers, key=lambda job: -last_runs.latest([job.id])):
            whole_file = [Group(follower.key.file)] if follower.rules.always and not follower.follows else []
            for job in self.ancestors(follower, seen, whole_file):
                found.setdefault(job.id, last_runs.latest([follower.id]))
        return found


def _awaited(job: Job) -> list[Target]:
    return [edge.target for edge in job.edges if not edge.order_only and edge.kind is not EdgeKind.REFERENCE]
