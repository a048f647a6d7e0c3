"""Turns a bash script into a matrix, and checks that the matrix's jobs run the same commands as the script."""

import os
import re
from itertools import zip_longest
from pathlib import PurePath

from tipc.errors import Fault, MatrixError, TipcError
from tipc.legacy.recorded import DriverConventions
from tipc.matrix.files import read_text
from tipc.matrix.origin import Origin
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.validate import validate
from tipc.model.job import CARDS_VARIABLE, Job
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.script.folding.fold import Expected, Folded, fold_sweep
from tipc.script.recording.record import record
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Invocation
from tipc.script.sandbox import NoSandbox
from tipc.shell.words import have_same_words


def import_script(script: str, arguments: list[str]) -> MatrixSpec:
    if not os.path.isfile(script):
        read_text(script)  # This raises an error that says what is wrong.
        raise TipcError(f"{script} is not a file")
    with open(script, "rb") as file:
        first_line = file.readline(200).decode(errors="replace").strip()
    if first_line.startswith("\ufeff"):
        raise MatrixError(Fault(script, 1, "bash cannot read a byte-order mark; save the script as UTF-8 without one"))
    if first_line.startswith("#!") and not re.search(r"[/ ](ba|da)?sh\b", first_line):
        raise MatrixError(
            Fault(script, 1, f"tipc records bash scripts, and this one is for `{first_line[2:].strip()}`")
        )
    conventions = DriverConventions(config_text=None)
    try:
        recording = record(Invocation(script, arguments, os.getcwd()), conventions.tidy, tries_failures=True)
    except NoSandbox as error:
        raise TipcError(f"cannot record {script}, since {error}") from None
    folded = checked_fold(fold_sweep(recording, PurePath(script).stem), recording.sources)
    warnings = list(dict.fromkeys([*recording.warnings, *folded.warnings]))
    return validate(folded.table | conventions.file_keys(), Origin(script, warnings=warnings))


def checked_fold(folded: Folded, sources: Sources) -> Folded:
    for mode, wanted in folded.jobs.items():
        try:
            jobs = list(Suite([validate(folded.table, Origin())], mode, Selection()).jobs())
        except MatrixError as error:
            raise sources.error(wanted[0].place, f"a matrix cannot say what this script does: {error}") from None
        for expected, job in zip_longest(wanted, jobs):
            if not (expected and job and _is_planned(expected, job)):
                message = f"a matrix cannot say what this script does; it would run {job.command if job else 'nothing'}"
                raise sources.error((expected or wanted[-1]).place, message)
    return folded


def _is_planned(expected: Expected, job: Job) -> bool:
    log = job.rules.log and os.path.abspath(job.rules.log)
    return (
        have_same_words(expected.command, job.command)
        and (os.path.abspath(job.cwd), log) == (os.path.normpath(expected.cwd), expected.log)
        and expected.env.items() <= job.env.items()
        and (expected.cards is None or job.env.get(CARDS_VARIABLE) == re.sub(r".*;|^-1$| ", "", expected.cards))
    )
