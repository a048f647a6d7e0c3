"""Implements `tipc history`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from tipc.cli.destination import write_report
from tipc.cli.messages import note
from tipc.errors import TipcError, count
from tipc.reports.history_report import JobHistory, as_json, as_text
from tipc.reports.merge import read_merged, run_folders
from tipc.store.folder import latest_folder
from tipc.store.history.database import HistoryError, history_path, opened
from tipc.store.history.pending import catch_up
from tipc.store.history.reading import RECENT, KnownJob, Reader
from tipc.store.history.writing import accept, add_journal
from tipc.store.job_logs import matching
from tipc.store.journal_reader import Journal


@click.command("history")
@click.argument("words", nargs=-1, metavar="[GLOB] | add RUN_DIR... | accept [RUN_DIR]", type=click.Path())
@click.option("--metric", metavar="GLOB", help="Show only these metrics, and only the jobs that have them.")
@click.option("--mode", metavar="MODE", help="Show only this mode. Default: each mode separately.")
@click.option(
    "--last", type=click.IntRange(1, 10**9), default=RECENT, metavar="N", help=f"Results per job. Default: {RECENT}."
)
@click.option("--only", multiple=True, metavar="ID", help="With `accept`: accept only these jobs. ID may be a glob.")
@click.option("--format", "style", type=click.Choice(["table", "json"]), default="table", help="The output format.")
def command(
    words: tuple[str, ...], metric: str | None, mode: str | None, last: int, only: tuple[str, ...], style: str
) -> None:
    """Show how jobs and their metrics did in recent runs.

    GLOB selects jobs by id. If it matches no job, it selects metrics by name.

    `tipc history add` records run folders, such as those from another machine. `tipc history accept` makes a run's
    metrics the new baseline for `tipc compare`.

    \b
    Examples:
      tipc history '*train*vit*'
      tipc history accuracy --format json
      tipc history add .tipc/runs/*
    """
    if history_path() is None:
        raise TipcError("the history is switched off; unset TIPC_HISTORY")
    action, folders = next(iter(words), None), list(map(Path, words[1:]))
    if only and action != "accept":
        raise TipcError("--only goes with `tipc history accept`; to show some jobs, name them as GLOB")
    if action == "add":
        _add(folders)
    elif action == "accept":
        _accept(folders or [latest_folder()], only)
    elif folders:
        raise TipcError("name one job or metric; put a glob in quotation marks, so that the shell leaves it alone")
    else:
        with suppress(HistoryError):  # A read-only history can still be shown.
            catch_up()
        histories = _histories(action or "*", metric, mode, last)
        write_report(as_json(histories) if style == "json" else as_text(histories), "-")


def _add(folders: Sequence[Path]) -> None:
    if not folders:
        raise TipcError("name the run folders to add, as in: tipc history add .tipc/runs/*")
    found = [each for folder in folders for each in run_folders(folder)]
    with opened(write=True, patience=30) as database:  # If one folder is bad, none is added.
        results = sum(add_journal(database, Journal(folder)) for folder in found)
    note(f"{history_path()} now holds the {count(results, 'result')} of {count(len(found), 'run folder')}")


def _accept(folders: Sequence[Path], only: Sequence[str]) -> None:
    run = read_merged(folders, allow_partial=True)
    ids = [job.id for job in run.jobs if job.status == "passed" and (job.metrics or job.better)]
    chosen = {word: matching(word, ids) for word in only or ["*"]}
    for word in (word for word, found in chosen.items() if not found):
        raise TipcError(f"no job of that run passed with a metric{f' and has the id {word!r}' * bool(only)}")
    accepted = {job_id for found in chosen.values() for job_id in found}
    with opened(write=True, patience=30) as database:
        for folder in run.folders:
            add_journal(database, Journal(folder))
        accept(database, run, accepted)
    note(f"for {count(len(accepted), 'job')}, `tipc compare` now leaves out the metrics from before that run")


def _histories(word: str, metric: str | None, mode: str | None, last: int) -> list[JobHistory]:
    with opened() as database:
        reader = Reader(database)
        if not (everything := reader.jobs()):
            raise TipcError(f"the history {history_path()} is empty; run something, or see `tipc history add`")
        jobs = [job for job in everything if mode in (None, job.mode)]
        ids = set(matching(word, list(dict.fromkeys(job.id for job in jobs))))
        if not ids and metric is None:
            histories = list(_read(reader, jobs, word, last))
        else:
            histories = list(_read(reader, [job for job in jobs if job.id in ids], metric, last))
    if not histories:
        what = f"metric {metric!r} of a job" if metric else "job or metric"
        where = f" in mode {mode!r}" if mode is not None else ""
        raise TipcError(f"the history has no {what} that matches {word!r}{where}; try a glob, as in '*train*'")
    return histories


def _read(reader: Reader, jobs: Sequence[KnownJob], metric: str | None, last: int) -> Iterator[JobHistory]:
    for job in jobs:
        if past := reader.past(job.number, last):
            names = list(dict.fromkeys(name for result in past.results for name in result.metrics))
            if metric is None or (names := matching(metric, names)):
                yield JobHistory(job.id, job.mode, reader.with_blocked(job.number, past), names)
