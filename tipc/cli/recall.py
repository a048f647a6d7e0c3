"""Works out the jobs and options for `run` and `plan`. `--resume` and `--failed` reuse an earlier run's options."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import click

from tipc.cli.exits import Exit
from tipc.cli.inputs import Inputs
from tipc.cli.messages import note
from tipc.errors import TipcError, count, listing
from tipc.execute.options import Options
from tipc.plan.suite import Suite
from tipc.session.settings import refuse_masked
from tipc.session.since import select_since
from tipc.store.folder import JOURNAL, recent_folders
from tipc.store.history.unpassed import Unpassed
from tipc.store.journal_reader import Journal, first_line
from tipc.store.settings import ONLY_FOR_REUSE, Settings, as_typed, settings_of, with_replaced


class Request(NamedTuple):
    inputs: Inputs
    suite: Suite
    settings: Settings
    broke_off: Collection[str] = ()
    untried: Sequence[str] = ()  # These say which failed jobs `--failed` cannot run. Any of them fails the run.


def request_of(given: Inputs, failed: str | None, options: Options, quiet: bool = False) -> Request:
    """Works out which jobs to run with which settings. Exits with success if nothing needs to run.

    `failed` is the value of `--failed`: a run folder, "" for a bare `--failed`, or `None` if the option was not given.
    """
    refuse_masked(given.settings)
    if failed is not None:
        return _failed(given, Path(failed) if failed else None, quiet)
    if not options.resume:
        return _request(given, given, {}, quiet)
    from tipc.session.resuming import choose_folder

    named = options.out if options.resume is True else options.resume
    probe = _probe(given, Path(named) if named else None)
    earlier = _settings_in(choose_folder(probe.whole, options))
    return _request(given, _recalled(given, earlier, probe), earlier, quiet)


def _request(given: Inputs, inputs: Inputs, earlier: Settings, quiet: bool) -> Request:
    refuse_masked(inputs.settings)
    if taken := {name: values for name, values in inputs.settings.items() if name not in given.settings}:
        note(f"as in the earlier run: {as_typed(taken)}")
    if (suite := select_since(inputs.suite(quiet), inputs.inputs)) is None:
        _nothing_to_run(f"no job{' of this shard' * bool(inputs.shard)} is touched since {inputs.since}")
    return Request(inputs, suite, with_replaced(earlier, given.settings))


def _failed(given: Inputs, folder: Path | None, quiet: bool) -> Request:
    """Selects the jobs for `--failed`, and restores the options, such as `--set`, that they last ran with.

    Suppose one job failed with `--set lr=1`, and another failed later with `--set lr=2`. One run cannot use both
    values. So the later job runs now, and the earlier one waits for the next `--failed`.
    """
    from tipc.session.reruns import failures_of, select_among

    probe = _probe(given, folder)
    failures = failures_of(probe.whole, folder)
    untried, unselected, request = list(failures.unfinished), list[str](), None
    for jobs in _by_settings(failures.jobs, given):
        earlier, inputs = jobs[0].settings, probe
        with suppress(TipcError):  # An error in these settings matters only if a job is to run with them.
            inputs = _recalled(given, earlier, probe)
        ids = {job.id for job in jobs if inputs.whole.has_id(job.id)}
        if gone := [job for job in jobs if job.id not in ids]:
            text = f"{_named(gone)} cannot run, not being planned now"
            if gone[0].started >= failures.latest:  # The job may just have been renamed, and still be broken.
                untried.append(text if folder else f"{text}; after any new run, that no longer counts")
            else:
                note(text)
        selected = select_since(inputs.whole.reselected(given.selection), inputs.inputs) if ids else None
        if not (selected and (suite := select_among(selected, ids))):
            unselected += sorted(ids)
        elif request:
            left = [job for job in jobs if job.id in ids]
            untried.append(f"{_named(left)} ran with other settings, in {left[0].folder}; a later --failed takes them")
        else:
            request = _request(given, _recalled(given, earlier, inputs), earlier, quiet)
            suite = request.suite.reselected(suite.selection)
            request = request._replace(suite=suite, broke_off={job.id for job in jobs if job.status != "blocked"})
    left_out = [f"the selectors leave out {listing(unselected, 3)}"] if unselected else []
    if request is None:
        probe.suite(quiet=True)  # A misspelt selector raises here, and is the more useful error.
        if untried or left_out:
            raise TipcError(f"--failed: there is no job to run: {'; '.join(untried + left_out)}")
        _nothing_to_run(f"no job failed in {folder}" if folder else "no failed job is left")
    for text in untried + left_out:
        note(text)
    return request._replace(untried=untried)


def _by_settings(jobs: list[Unpassed], given: Inputs) -> list[list[Unpassed]]:
    """Groups the jobs by the options, such as `--set`, that they ran with. The most recent group comes first."""
    groups: dict[str, list[Unpassed]] = {}
    for job in sorted(jobs, key=lambda job: -job.started):
        names = sorted(job.settings.keys() - given.settings.keys() - set(ONLY_FOR_REUSE))
        groups.setdefault(as_typed({name: job.settings[name] for name in names}), []).append(job)
    return list(groups.values())


def _probe(given: Inputs, folder: Path | None) -> Inputs:
    """Adds a recent run's options, such as `--set`, to `given`, in case the matrices cannot load without them.

    It uses the run in `folder`, or else the latest run of the same matrix files.
    """
    # This is only a guess: `--resume` and `--failed` cannot find the right run until the matrices have loaded.
    paths = [Path(os.path.abspath(word)) for word in given.arguments]
    for each in [folder] if folder else recent_folders():
        sources = [Path(os.path.abspath(source)) for source in (first_line(each) or {}).get("sources", ())]
        if any(source.is_relative_to(path) for source in sources for path in paths):
            with suppress(TipcError):
                return _recalled(given, _settings_in(each), given)
            break
    return given


def _recalled(given: Inputs, earlier: Settings, loaded: Inputs) -> Inputs:
    """Adds an earlier run's options, such as `--set lr=1`, to those given on this command line."""
    inputs = given.with_settings(with_replaced(earlier, given.settings))
    # `loaded` has already read the matrix files, so reusing it saves reading them again.
    inputs = loaded if inputs == loaded else inputs
    # A --set may have been for a matrix that is not named this time.
    known = {f"--set {name}" for name in inputs.settable_names()}
    kept = {name: values for name, values in earlier.items() if name in known or not name.startswith("--set ")}
    return inputs if kept == earlier else given.with_settings(with_replaced(kept, given.settings))


def _settings_in(folder: Path) -> Settings:
    return settings_of(Journal(folder)) if (folder / JOURNAL).is_file() else {}


def _named(jobs: list[Unpassed]) -> str:
    return f"{count(len(jobs), 'job')} that did not pass ({listing([job.id for job in jobs], 3)})"


def _nothing_to_run(reason: str) -> NoReturn:
    note(f"{reason}, so none ran")
    raise click.exceptions.Exit(Exit.OK)
