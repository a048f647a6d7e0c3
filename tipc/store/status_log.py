"""Writes a matrix's `status_log` file. It lists results as Paddle's bash drivers did, for CI scripts that grep it."""

import os
import re
from pathlib import Path

from tipc.errors import write_failure
from tipc.model.events import Event, JobFinished
from tipc.text import one_line

DEFAULT_LINE = "{name} - {command} - {log} "


class StatusLog:
    """Appends a "Run successfully" or "Run failed" line for each job whose command ran."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __call__(self, event: Event) -> None:
        if not isinstance(event, JobFinished) or event.result.reused or not event.result.attempts:
            return
        rules, result = event.job.rules, event.result
        if not (path := rules.file.status_log):
            return
        facts = {"name": rules.file.name, "command": result.command, "log": rules.log or f"{self._folder}/{result.log}"}
        ending = re.sub(r"\{(name|command|log)\}", lambda m: facts[m[1]], rules.file.status_line or DEFAULT_LINE)
        if not os.path.isdir(cwd := event.job.cwd) and os.path.abspath(path).startswith(os.path.abspath(cwd) + "/"):
            return  # Writing the log would create the job's missing `cwd`.
        outcome = "successfully" if result.status == "passed" else "failed"
        try:
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            with open(path, "a", encoding="utf-8") as file:
                file.write(f"\033[33m Run {outcome} with command - {one_line(ending)}\033[0m\n")
        except OSError as error:
            raise write_failure(path, error) from None
