"""`--lengths`: how long jobs took, from a JSON report.

All shards must work out the same split. The history would not do, since each shard's machine has its own, and the
first shard to end would change it.
"""

import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import median

from tipc.errors import TipcError
from tipc.model.job import Job


class Lengths:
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
        """A job that the report lacks is taken to be like the others of its step."""
        self._is_used |= job.id in self._seconds
        return self._seconds.get(job.id, self._usual.get(job.step, self._overall))

    def check_used(self) -> None:
        if not self._is_used:
            raise TipcError(f"--lengths: no job of this plan passed in {self._path}")
