"""Finds a job's output in a run folder, also while it is being written."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import count, takewhile
from pathlib import Path

from tipc.model.paths import file_name
from tipc.store.folder import JOURNAL, is_in_use

_CHUNK = 1 << 16
_POLL_SECONDS = 0.1


def matching(word: str, ids: Iterable[str]) -> list[str]:
    """Returns the ids that match the glob `word`. An exact match wins, since an id may itself contain a `*`."""
    known = list(ids)
    return [word] if word in known else [job_id for job_id in known if fnmatchcase(job_id, word)]


def attempt_logs(folder: Path, job_id: str) -> list[Path]:
    """Returns the log of each of a job's attempts, oldest first."""
    names = (f"{file_name(job_id)}{'' if number == 1 else f'.{number}'}.log" for number in count(1))
    return list(takewhile(Path.exists, (folder / "logs" / name for name in names)))


def chunks(path: Path, start: int = 0) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while data := file.read(_CHUNK):
            yield data


def await_job(folder: Path, word: str) -> str | None:
    """Waits until a job whose id matches the glob `word` starts or ends, and returns its id.

    Returns `None` if the run ends first.
    """
    is_pattern = re.search(r"[*?[]", word)
    for event in _events(folder):
        if (job_id := event.get("id")) == word or (is_pattern and job_id and fnmatchcase(job_id, word)):
            return str(job_id)
    return None


def follow(folder: Path, job_id: str) -> Iterator[bytes]:
    """Yields a job's output as it is written, like `tail -f`, until the job or the run ends."""
    logs = attempt_logs(folder, job_id)
    number, position, has_result = max(len(logs) - 1, 0), 0, False
    for event in _events(folder):
        if "format" in event or event.get("id") == job_id:
            has_result = event.get("event") in ("finished", "reused")
        if event:
            continue
        for index, path in list(enumerate(attempt_logs(folder, job_id)))[number:]:
            number, position = index, position if index == number else 0
            for data in chunks(path, position):
                position += len(data)
                yield data
        if has_result:
            return


def _events(folder: Path) -> Iterator[dict[str, str]]:
    """Follows the journal like `tail -f`, yielding each record. Yields `{}` whenever there is nothing new to read."""
    with (folder / JOURNAL).open("rb") as file:
        unread, is_running = b"", True
        while is_running:
            is_running = is_in_use(folder)  # Asking first means that the last lines are read after the run has ended.
            for line in file:
                if (unread := unread + line).endswith(b"\n"):
                    with suppress(ValueError):
                        yield json.loads(unread)
                    unread = b""
            yield {}
            time.sleep(_POLL_SECONDS * is_running)
