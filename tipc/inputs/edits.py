"""Tells the user's edits of a file from those that jobs make in place, as with `sed -i`.

Each job records the file's origin, which is what it held before any job edited it, and what it holds as the job ends.
Content that some job left has that job's origin. Any other content is the user's, and is an origin of its own.
"""

from collections.abc import Iterable, Mapping

from tipc.inputs.contents import UNKNOWN

_BETWEEN = ">"


class Edits:
    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._origins: dict[tuple[str, str], str] = {}  # by path and digest

    def recall(self, records: Iterable[Mapping[str, str]]) -> None:
        """Takes the inputs of earlier results, oldest first."""
        for record in records if self.paths else ():
            for path in self.paths.intersection(record):
                origin, _, left = record[path].partition(_BETWEEN)
                self._origins[path, left] = origin

    def origin(self, path: str, digest: str) -> str:
        return self._origins.get((path, digest), digest)

    def record(self, path: str, origin: str, left: str) -> str:
        self._origins[path, left] = origin
        return origin + _BETWEEN + left

    def is_unchanged(self, path: str, recorded: str, digest: str) -> bool:
        origin, _, left = recorded.partition(_BETWEEN)
        return bool(left) and digest != UNKNOWN and (digest in (left, origin) or self.origin(path, digest) == origin)
