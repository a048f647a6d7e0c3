"""Chooses a run's folder. For `--resume`, also reads the folder's journal and ends any leftover jobs."""

import os
from collections.abc import Iterator
from pathlib import Path

from tipc.errors import TipcError, count
from tipc.execute.executor import Executor
from tipc.execute.options import Options
from tipc.executors.registry import make_executor
from tipc.plan.suite import Suite
from tipc.session.scope import latest_run_of, why_another_run
from tipc.store.folder import JOURNAL, new_folder
from tipc.store.journal_reader import Journal


def choose_folder(suite: Suite, options: Options) -> Path:
    if isinstance(options.resume, bool):
        if options.out is not None:
            return Path(options.out)
        return latest_run_of(suite, "cannot resume") if options.resume else new_folder()
    if options.out is not None and os.path.abspath(options.out) != os.path.abspath(options.resume):
        raise TipcError("--out and --resume name different folders; a resumed run goes on in its own")
    if not (Path(options.resume) / JOURNAL).is_file():
        raise TipcError(f"cannot resume: {options.resume} is not a run folder, as it has no {JOURNAL}")
    return Path(options.resume)


def journal_to_resume(folder: Path, suite: Suite, options: Options) -> Journal:
    """Returns the journal of the folder's earlier runs. Raises `TipcError` if this run may not resume them."""
    if not options.resume:
        raise TipcError(f"{folder} holds an earlier run; add --resume to go on with it, or choose another --out")
    journal = Journal(folder)
    if journal.header and (reason := why_another_run(journal.header, suite)):
        raise TipcError(f"cannot resume: {folder} holds {reason}; name the same paths and mode, or start a new run")
    return journal


def reclaim(journal: Journal, executor: Executor, grace: float) -> Iterator[str]:
    """Ends the jobs that a killed run left running, and yields what to tell the user."""
    for name in dict.fromkeys(launch.executor for launch in journal.open_launches.values()):
        launches = [launch for launch in journal.open_launches.values() if launch.executor == name]
        if name != executor.name and name != "local":
            raise TipcError(f"jobs of the earlier run may still be on the cluster; resume with --executor {name}")
        if name == "local" and (hosts := {launch.host for launch in launches} - {os.uname().nodename}):
            yield f"the earlier run was cut off on {hosts.pop()}; tipc cannot see its processes from here"
        engine = executor if name == executor.name else make_executor(name, grace, ())
        if alive := engine.reclaim([launch.token for launch in launches]):
            yield f"ended {count(alive, 'job')} that the earlier run had left running"
