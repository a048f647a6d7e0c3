"""Implements `tipc clean`."""

import os
from contextlib import suppress
from pathlib import Path

import click

from tipc.cli.exits import Exit, exiting_as
from tipc.cli.messages import note
from tipc.errors import TipcError, count
from tipc.processes.table import ProcessTable
from tipc.processes.tree import ProcessTree
from tipc.store.cleaning import own_folders, pointed_to, remove
from tipc.store.folder import HOME
from tipc.store.history.database import HistoryError
from tipc.store.history.pending import catch_up
from tipc.store.history.unpassed import known_folders
from tipc.store.journal_reader import Journal
from tipc.text import one_line


@click.command("clean")
@click.option("--keep", type=click.IntRange(0), required=True, metavar="N", help="Keep the latest N runs.")
@click.option("--dry-run", is_flag=True, help="Only print what would be removed.")
def command(keep: int, dry_run: bool) -> None:
    """Remove old run folders from .tipc/runs. Their results stay in `tipc history`.

    \b
    Example:
      tipc clean --keep 10
    """
    try:
        if not dry_run:
            catch_up()
    except HistoryError as error:
        raise TipcError(f"{error}; nothing was removed, as some runs are not in it yet") from None
    folders = own_folders()
    old = folders[: max(len(folders) - keep, 0)]
    others = set(map(Path.resolve, (HOME / "runs").glob("*")))
    with suppress(HistoryError):
        others.update(map(Path.resolve, known_folders()))  # The history also knows the --out folders.
    users = pointed_to(others - set(map(Path.resolve, old))) if old else {}
    removed, status = [], Exit.OK
    for folder in reversed(old):  # A folder that must stay may reuse results from older ones, so it goes first.
        try:
            if user := users.get(folder.name):
                note(f"kept {folder}: {os.path.relpath(user)} reuses its results")
            elif reason := _live_job(folder) or remove(folder, pretend=dry_run):
                note(f"kept {folder}: {reason}")
                users |= pointed_to([folder])
            else:
                removed.append(folder)
        except OSError as error:
            note(f"error: cannot remove {folder}: {error}")
            status = Exit.FAILED
    with exiting_as(status):
        for folder in reversed(removed):
            print(one_line(str(folder)), flush=True)
        verb = "would remove" if dry_run else "removed"
        note(f"{verb} {count(len(removed), 'run folder')}, leaving {len(folders) - len(removed):,}")


def _live_job(folder: Path) -> str | None:
    """Returns a reason to keep the folder if one of its jobs is still running, or else `None`.

    A killed run no longer locks its folder, but its jobs may still write there.
    """
    table = ProcessTable()
    with suppress(TipcError):  # A damaged journal names no job.
        for job_id, launch in Journal(folder).open_launches.items():
            if ProcessTree(launch.token, table).is_alive():
                return f"it is in use, as {job_id} is still running"
    return None
