"""Splits a plan into parts of equal weight for `--shard K/N`, and keeps jobs that are joined by edges together."""

import hashlib
import heapq
import json
import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median

from tipc.errors import TipcError
from tipc.model.job import EdgeKind, Group, Job

_NO_SHARD = -1


class Lengths:
    """Reads how long jobs took from the JSON report that `--lengths` names.

    All shards must work out the same split. The history would not do, since each shard's machine has its own, and the
    first shard to end would change it.
    """

    def __init__(self, path: str) -> None:
        self._path, self._is_used = path, False
        self._seconds: dict[str, float] = {}
        by_step = defaultdict(list)
        try:
            for job in json.loads(Path(path).read_bytes())["jobs"]:
                # A job that failed may have ended early.
                if job["status"] in ("passed", "timeout") and 0 <= job["seconds"] < math.inf:
                    self._seconds[job["id"]] = job["seconds"]
                    by_step[job["step"]].append(job["seconds"])
        except OSError as error:
            raise TipcError(f"--lengths: cannot read {path}: {error.strerror}") from None
        except (ValueError, TypeError, KeyError):
            raise TipcError(f"--lengths: {path} is not a report; make one with `tipc report -o lengths.json`") from None
        self._usual = {step: median(seconds) for step, seconds in by_step.items()}
        self._overall = median(self._usual.values() or [1.0])

    def of(self, job: Job) -> float:
        """Returns the job's seconds in the report. A job that the report lacks gets the median of its step."""
        self._is_used |= job.id in self._seconds
        return self._seconds.get(job.id, self._usual.get(job.step, self._overall))

    def check_used(self) -> None:
        if not self._is_used:
            raise TipcError(f"--lengths: no job of this plan passed in {self._path}")


class Shards:
    """Assigns jobs to shards. Each shard computes the whole split itself, so nothing here may depend on the machine.

    Jobs that are joined by edges form a component, which goes to one shard. There are two exceptions. A clean-up runs
    in every shard. A set-up job runs in each shard that depends on it. A job counts as set-up if neither it nor its
    dependencies have axes.
    """

    def __init__(
        self,
        jobs: Iterable[Job],
        targets: Collection[Group],
        gates: Mapping[Group, Sequence[Group]],
        count: int,
        lengths: Lengths | None = None,
    ) -> None:
        """`targets` holds the steps whose jobs can be named by a `needs`, `builds_on` or `against` edge.

        `gates` maps each step to its `StepNode.judged` steps. Their jobs must all run for that step's result to count.
        """
        self._parents = array("q")  # a union-find forest over the jobs' places in the plan
        self._weights = array("d")  # cards, or with `lengths`, card-seconds
        self._users: defaultdict[int, list[int]] = defaultdict(list)  # the jobs that need each job with no axes
        self._always: set[int] = set()
        digest = hashlib.blake2s(digest_size=12)
        places: dict[str, tuple[int, bool]] = {}  # each job's place, and whether it belongs to just one shard
        judged: dict[Group, list[tuple[int, bool]]] = {group: [] for groups in gates.values() for group in groups}
        forward: list[tuple[int, str]] = []
        for place, job in enumerate(jobs):
            weight = max(job.width, 1) * lengths.of(job) if lengths else job.width
            digest.update(f"{job.id} {weight}\n".encode())
            self._parents.append(place)
            self._weights.append(weight)
            step, followed = Group(job.rules.file.key, job.step), []
            for target in job.targets(EdgeKind.PASSED, EdgeKind.READY, EdgeKind.REFERENCE):
                if target in places:
                    followed.append(places[target])
                else:
                    forward.append((place, target))
            for group in gates[step]:
                followed += judged[group]
                del judged[group][1:]  # they are joined from here on, so one stands for all
            for other, is_in_one_shard in followed:
                if is_in_one_shard:
                    self._join(place, other)
                else:
                    self._users[other].append(place)
            is_joined = any(is_in_one_shard for _, is_in_one_shard in followed)
            if job.rules.always and not is_joined and not job.targets(EdgeKind.REFERENCE):
                self._always.add(place)
            if step in targets:
                places[job.id] = place, is_joined or bool(job.params)
            if step in judged:
                judged[step].append((place, is_joined or bool(job.params)))
        for place, target in forward:
            self._join(place, places[target][0])
        if len(self._always | self._users.keys()) == len(self._parents):
            self._always.clear()  # there is nothing for them to clean up after
        self._owners = self._deal(count)
        self.digest = digest.hexdigest()

    def members(self, shard: int) -> Sequence[bool]:
        """Says for each place in the plan whether that job runs in `shard`, which is counted from 1."""
        mine = [self._owners[self._root(place)] == shard - 1 for place in range(len(self._parents))]
        if any(mine):
            for place in self._always:
                mine[place] = True
        for place in sorted(self._users, reverse=True):
            mine[place] |= any(mine[user] for user in self._users[place])
        return mine

    def _deal(self, count: int) -> "array[int]":
        """Gives each component to the shard that has the least work so far, starting with the heaviest."""
        size = len(self._parents)
        cards, jobs = array("d", bytes(8 * size)), array("d", bytes(8 * size))
        for place in range(size):
            if place not in self._always and place not in self._users:
                cards[root := self._root(place)] += self._weights[place]
                jobs[root] += 1
        roots = sorted((place for place in range(size) if jobs[place]), key=lambda root: (-cards[root], -jobs[root]))
        owners = array("q", [_NO_SHARD]) * size
        loads = [(0.0, 0.0, shard) for shard in range(min(count, len(roots)))]  # cards, and then jobs
        by_cards = True
        for root in roots:
            if by_cards and not cards[root]:  # from here on, components have no cards, so they even out the jobs
                by_cards, loads = False, sorted((0.0, their_jobs, shard) for _, their_jobs, shard in loads)
            their_cards, their_jobs, owners[root] = loads[0]
            heapq.heapreplace(loads, (their_cards + cards[root], their_jobs + jobs[root], owners[root]))
        return owners

    def _join(self, one: int, other: int) -> None:
        first, second = sorted((self._root(one), self._root(other)))
        self._parents[second] = first

    def _root(self, place: int) -> int:
        while (parent := self._parents[place]) != place:
            self._parents[place] = self._parents[parent]
            place = parent
        return place
