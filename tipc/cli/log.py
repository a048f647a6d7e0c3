"""Implements `tipc log`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from tipc.cli.messages import note
from tipc.errors import TipcError, closest
from tipc.store.folder import latest_folder
from tipc.store.job_logs import attempt_logs, await_job, chunks, follow, matching
from tipc.store.journal_reader import Journal
from tipc.text import OutputDecoder, one_line


@click.command("log")
@click.argument("word", metavar="ID")
@click.argument("folder", required=False, metavar="[RUN_DIR]", type=click.Path(path_type=Path))
@click.option("-f", "--follow", "follows", is_flag=True, help="Wait for the job, and show its output as it comes.")
def command(word: str, folder: Path | None, follows: bool) -> None:
    """Print a job's output.

    ID is the job's id, or a glob. RUN_DIR defaults to the latest run.

    \b
    Examples:
      tipc log 'net:train:amp=True'
      tipc log --follow '*train*vit*'
    """
    journal = Journal(folder or latest_folder())
    known = [job_id for job_id in {**journal.entries, **journal.open_launches} if job_id not in journal.obsolete]
    found = matching(word, known)
    if follows:
        running = [job_id for job_id in found if job_id in journal.open_launches]
        found = running[:1] or found[-1:] or list(filter(None, [await_job(journal.folder, word)]))
    if not found:
        advice = (
            f"; did you mean {match!r}?" if (match := closest(word, known[:2000])) else "; try a glob, as in '*train*'"
        )
        raise TipcError(f"no job that has begun in {journal.folder} has the id {word!r}{advice}")
    for job_id in found:
        if len(found) > 1:
            print(f"==> {one_line(job_id)} <==", flush=True)
        elif job_id != word:
            note(job_id)
        _print(follow(journal.folder, job_id) if follows else _stored(journal, job_id))


def _stored(journal: Journal, job_id: str) -> Iterable[bytes]:
    result = entry.result if (entry := journal.entries.get(job_id)) else None
    if result and not result.log:
        note(f"{job_id} did not run: {result.reason or result.status}")
        return ()
    paths = [journal.folder / result.log] if result and result.log else attempt_logs(journal.folder, job_id)
    if result and not paths[-1].exists():
        note(f"{paths[-1]} is gone; this is the end of it, from the journal")
        return [f"{result.tail}\n".encode(errors="replace")]
    return chunks(paths[-1]) if paths else ()


def _print(output: Iterable[bytes]) -> None:
    """Prints a job's output. A terminal gets it without escape sequences, and a pipe or file gets the exact bytes."""
    decoder = OutputDecoder() if sys.stdout.isatty() else None
    for data in output:
        sys.stdout.buffer.write(decoder.feed(data).encode() if decoder else data)
        sys.stdout.buffer.flush()
    if decoder:
        sys.stdout.write(decoder.feed(b"", final=True))
