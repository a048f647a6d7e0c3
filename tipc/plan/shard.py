"""Splits a plan into shards with about equal work, for `--shard K/N`. Jobs that depend on each other stay together."""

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

    The run history is not used, since it differs between machines, and all shards must work out the same split.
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
        """Returns how many seconds the job took in the `--lengths` file, or its step's median if it is not listed."""
        self._is_used |= job.id in self._seconds
        return self._seconds.get(job.id, self._usual.get(job.step, self._overall))

    def check_used(self) -> None:
        if not self._is_used:
            raise TipcError(f"--lengths: no job of this plan passed in {self._path}")


class Shards:
    """Assigns jobs to shards, and keeps the jobs that depend on each other in one shard.

    Shared jobs, such as a build or a final clean-up, are repeated in each shard that needs them.

    Each shard computes the whole split by itself, so the split must come out the same on every machine.
    """

    def __init__(
        self,
        jobs: Iterable[Job],
        targets: Collection[Group],
        gates: Mapping[Group, Sequence[Group]],
        count: int,
        lengths: Lengths | None = None,
    ) -> None:
        """Splits the jobs into `count` shards."""
        # `gates` maps each step to the steps in its `after`. A clean-up has none, since it can follow any jobs.
        self._parents = array("q")  # This is a union-find forest over the jobs' indexes in the plan.
        self._weights = array("d")  # These count cards, or card-seconds if `lengths` is given.
        self._users: defaultdict[int, list[int]] = defaultdict(list)  # These jobs need each job with no axes.
        self._always: set[int] = set()
        digest = hashlib.blake2s(digest_size=12)
        places: dict[str, tuple[int, bool]] = {}  # A job has its index, and whether it is in just one shard.
        judged: dict[Group, list[tuple[int, bool]]] = {group: [] for groups in gates.values() for group in groups}
        forward: list[tuple[int, str]] = []
        for place, job in enumerate(jobs):
            weight = max(job.width, 1) * lengths.of(job) if lengths else job.width
            digest.update(f"{job.id} {weight}\n".encode())
            self._parents.append(place)
            self._weights.append(weight)
            step, followed = Group(job.rules.file.key, job.step), []
            for target in job.targets(*EdgeKind):
                if target in places:
                    followed.append(places[target])
                else:
                    forward.append((place, target))
            for group in gates[step]:
                followed += judged[group]
                del judged[group][1:]  # They are joined from here on, so one stands for all.
            for other, is_in_one_shard in followed:
                if is_in_one_shard:
                    self._join(place, other)
                else:
                    self._users[other].append(place)
            # A job with no axes is tied to one shard too, if it waits for a job with axes.
            is_joined = any(is_in_one_shard for _, is_in_one_shard in followed)
            if job.rules.always and not is_joined and not job.targets(EdgeKind.REFERENCE):
                self._always.add(place)
            if step in targets:  # Other jobs refer to this step, for example through `needs`.
                places[job.id] = place, is_joined or bool(job.params)
            if step in judged:
                judged[step].append((place, is_joined or bool(job.params)))
        for place, target in forward:
            if target in places:  # A clean-up may wait for a job that was not selected.
                self._join(place, places[target][0])
        if len(self._always | self._users.keys()) == len(self._parents):
            self._always.clear()  # There is nothing for them to clean up after.
        self._owners = self._deal(count)
        self.digest = digest.hexdigest()

    def members(self, shard: int) -> Sequence[bool]:
        """Returns a flag for each job, in plan order, that says whether it runs in `shard`. Shards count from 1."""
        mine = [self._owners[self._root(place)] == shard - 1 for place in range(len(self._parents))]
        if any(mine):
            for place in self._always:
                mine[place] = True
        for place in sorted(self._users, reverse=True):
            mine[place] |= any(mine[user] for user in self._users[place])
        return mine

    def _deal(self, count: int) -> "array[int]":
        """Gives each group of linked jobs to the shard with the least work so far, heaviest group first."""
        size = len(self._parents)
        cards, jobs = array("d", bytes(8 * size)), array("d", bytes(8 * size))
        for place in range(size):
            if place not in self._always and place not in self._users:
                cards[root := self._root(place)] += self._weights[place]
                jobs[root] += 1
        roots = sorted((place for place in range(size) if jobs[place]), key=lambda root: (-cards[root], -jobs[root]))
        owners = array("q", [_NO_SHARD]) * size
        loads = [(0.0, 0.0, shard) for shard in range(min(count, len(roots)))]  # Cards count first, then jobs.
        by_cards = True
        for root in roots:
            if by_cards and not cards[root]:  # The remaining groups have no cards, so they even out the job counts.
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
