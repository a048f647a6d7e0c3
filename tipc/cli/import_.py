"""Implements `tipc import`."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import click
from more_itertools import ilen

from tipc.cli.messages import say
from tipc.cli.options import OptionPath
from tipc.errors import TipcError, count
from tipc.loading.scripts import import_script
from tipc.masking import Masker
from tipc.matrix.toml_writer import to_toml
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.script.recording.record import Recordings
from tipc.text import one_line

_QUIET_SECONDS = 4


@click.command("import", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- SCRIPT [ARG...]", type=click.Path())
@click.option(
    "-o", "--output", metavar="FILE", type=OptionPath(dir_okay=False), help="Where to write. Default: standard output."
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def command(words: tuple[str, ...], output: str | None, force: bool) -> None:
    """Turn a bash script into a TOML matrix with the same commands.

    tipc runs the script in a sandbox, and records the programs that it calls instead of starting them.

    \b
    Example:
      tipc import -o sweep.toml -- sweep.sh resnet50
    """
    script, *arguments = words[1:] if words[0] in ("bash", "sh") and words[1:] else words
    if output is not None and os.path.lexists(output):
        if os.path.exists(output) and os.path.exists(script) and os.path.samefile(output, script):
            raise TipcError(f"{output} is the script itself; choose another -o")
        if not force:
            raise TipcError(f"{output} exists; add --force to replace it")
    with _progress(script):
        matrix = import_script(script, arguments)
    warnings = [str(fault) for fault in matrix.origin.warnings]
    for warning in warnings:
        say(warning)
    comments = [f"Recorded from: bash {shlex.join([script, *arguments])}", *warnings]
    mask = Masker(os.environ)
    text = "".join(f"# {one_line(mask(line))}\n" for line in comments) + to_toml(matrix, with_name=False)
    try:
        data = text.encode()
    except UnicodeEncodeError:
        raise TipcError(f"{script} starts a command that is not UTF-8, which TOML cannot hold") from None
    if output in (None, "-"):
        sys.stdout.buffer.write(data)
        return
    try:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        Path(output).write_bytes(data)
    except OSError as error:
        raise TipcError(f"cannot write {output}: {error.strerror}") from None
    say(f"wrote {output}: {count(ilen(Suite([matrix], None, Selection()).jobs()), 'job')}")


@contextmanager
def _progress(script: str) -> Iterator[None]:
    has_ended, began, before = Event(), time.monotonic(), Recordings.begun

    def tell() -> None:
        while not has_ended.wait(_QUIET_SECONDS):
            say(f"recording {script}: pass {Recordings.begun - before}, {time.monotonic() - began:.0f} s so far")

    thread = Thread(target=tell)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
