"""Makes a matrix from a legacy config by running its driver script in a sandbox and recording the commands."""

import os
import shlex
import tempfile
from pathlib import Path
from typing import Any

from tipc.errors import Fault, MatrixError, NoJobs, TipcError
from tipc.legacy import read_legacy
from tipc.legacy.drivers import Driver
from tipc.legacy.recorded import DriverConventions, essentials
from tipc.loading.options import LoadOptions
from tipc.loading.scripts import checked_fold
from tipc.model.job import CARDS_VARIABLE, Job
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.script.folding.fold import fold_driver
from tipc.script.recording.record import Recording, record
from tipc.script.recording.trace import Invocation


def record_config(
    path: str, text: str, driver: Driver, options: LoadOptions, python: str | None
) -> tuple[dict[str, Any], list[Recording]]:
    """Runs the driver script on this config in a sandbox, and makes a matrix from the commands that it starts.

    Returns `(result, recordings)`, with one recording for each mode. `result["table"]` is the matrix, or `None` if a
    built-in dialect already gives the same commands.
    """
    # The caller caches the returned dict.
    conventions = DriverConventions(text)
    recordings: dict[str, Recording] = {}
    refusals: dict[str, MatrixError] = {}
    argument = path if driver.folder == os.getcwd() else os.path.relpath(path, driver.folder)
    # The driver gets the text with --edit applied, and with no byte-order mark or CR, which would derail it.
    replaced = {} if Path(path).read_bytes() == text.encode() else {os.path.abspath(path): text}
    for mode in driver.modes_to_record(options.mode, text, path):
        arguments = [argument, *filter(None, (mode, options.gpu_id))]
        script = os.path.relpath(driver.path, driver.folder)
        try:
            recordings[mode] = record(Invocation(script, arguments, driver.folder, replaced), conventions.tidy)
            _refuse_lost_edits(recordings[mode], argument, options)
        except MatrixError as error:
            refusals[mode] = _naming(error, path, driver)
    if not recordings:
        raise next((each for each in refusals.values() if not isinstance(each, NoJobs)), next(iter(refusals.values())))
    made = list(recordings.values())
    if driver.may_match_a_dialect and _dialect_agrees(path, text, recordings, refusals, driver):
        return {"table": None}, made
    name = conventions.model_name or Path(path).stem
    try:
        folded = checked_fold(fold_driver(recordings, name, python), made[0].sources)
        table = folded.table | conventions.file_keys(recordings)
    except MatrixError as error:
        raise _naming(error, path, driver) from None
    modes_of: dict[Fault, list[str]] = {}
    for mode, recording in recordings.items():
        for fault in recording.warnings:
            modes_of.setdefault(fault, []).extend(filter(None, [mode]))
    warnings = [(fault.file, fault.line, fault.message, modes) for fault, modes in modes_of.items()]
    refused = {
        mode: (fault.file, fault.line, fault.message) for mode, error in refusals.items() for fault in error.faults
    }
    failed = [mode for mode, error in refusals.items() if not isinstance(error, NoJobs)]
    warnings += [(*refused[mode][:2], f"the mode {mode} is left out: {refused[mode][2]}", [mode]) for mode in failed]
    return {"table": table, "warnings": warnings, "refused": refused}, made


def _naming(error: MatrixError, config: str, driver: Driver) -> MatrixError:
    fault, advice = error.faults[0], "" if isinstance(error, NoJobs) else driver.advice
    return type(error)(Fault(fault.file, fault.line, f"with {config}: {fault.message}{advice}"))


def _refuse_lost_edits(recording: Recording, config: str, options: LoadOptions) -> None:
    for action in recording.actions if options.edits else ():
        if any(text.rpartition("=")[2] == config for text in action.texts):
            message = "--edit cannot work, since this command gets the config file itself, which tipc does not change"
            raise recording.sources.error(action.event.place, message)


def _dialect_agrees(
    path: str, text: str, recordings: dict[str, Recording], refusals: dict[str, MatrixError], driver: Driver
) -> bool:
    try:
        matrix = read_legacy(text, path, None, False, False, {})
        plans = {mode: list(Suite([matrix], mode, Selection()).jobs()) for mode in [*recordings, *refusals]}
    except TipcError:
        return False
    if any(plans[mode] or not isinstance(error, NoJobs) for mode, error in refusals.items()):
        return False
    return all(_starts_the_same(plans[mode], recording, text, driver) for mode, recording in recordings.items())


def _starts_the_same(jobs: list[Job], recording: Recording, text: str, driver: Driver) -> bool:
    """Says whether `jobs`, as planned by a built-in reader, start the same programs as the driver script did.

    The jobs' commands are run in the sandbox, as the driver was, so that bash splits and expands both in the same way.
    """
    started = [action for action in recording.actions if action.kind == "program"]
    jobs = [job for job in jobs if job.command != "true"]
    if not jobs or abs(len(jobs) - len(started)) > len(started) // 2:
        return False
    lines = []
    for job in jobs:
        env = {name: value for name, value in job.env.items() if name != CARDS_VARIABLE and "@job.dir@" not in value}
        exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in env.items())
        command = job.command.replace(os.getcwd(), driver.folder)
        limit = f"timeout {job.rules.timeout:g} " if job.rules.timeout else ""
        lines.append(f"(cd {shlex.quote(job.cwd)}; {exports}{limit}{command}\n)")
    with tempfile.NamedTemporaryFile("w", suffix=".sh", encoding="utf-8") as script:
        script.write("\n".join(lines))
        script.flush()
        try:
            planned = record(Invocation(script.name, [], driver.folder), DriverConventions(text).tidy)
        except MatrixError:
            return False
    return essentials(planned.actions) == essentials(recording.actions)
