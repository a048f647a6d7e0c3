"""Finds the run in which a job last had a result, for `tipc bisect`."""

import json
from pathlib import Path
from typing import NamedTuple

from tipc.model.results import Results
from tipc.store.history.database import from_blob, opened, to_blob
from tipc.store.history.latest import environments
from tipc.store.history.reading import with_past
from tipc.store.result_lines import decode, result_of
from tipc.store.settings import Settings

_RUN = """SELECT runs.id, runs.mode, started, folder, git_commit, dirty, branch, settings
    FROM jobs JOIN runs ON runs.id = run WHERE name = ? AND line IS NOT NULL AND runs.mode = ifnull(?, runs.mode)
    ORDER BY started DESC LIMIT 1"""


class LastRun(NamedTuple):
    results: Results  # This has only the jobs that have not run again since.
    settings: Settings


def last_run_of(job_id: str, mode: str | None) -> LastRun | None:
    """Returns the job's last run. Reads only the history, since CI often keeps no run folder."""
    with opened() as database:
        if not (row := database.execute(_RUN, (to_blob(job_id), mode)).fetchone()):
            return None
        run, mode, started, folder, commit, dirty, branch, settings = row
        lines = database.execute("SELECT line FROM jobs WHERE run = ? AND line IS NOT NULL", (run,))
        jobs = [result_of(decode(line)) for (line,) in lines]
        tables = environments(database, {each for job in jobs if job.key for each in job.key.environment.split()})
    results = Results(
        folder=Path(from_blob(folder)),
        jobs=jobs,
        total=len(jobs),
        mode=mode or "",
        started=started,
        commit=commit,
        dirty=bool(dirty),
        branch=branch,
        environments=tables,
    )
    return LastRun(with_past(results), json.loads(settings))
