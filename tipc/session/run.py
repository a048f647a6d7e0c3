"""Joins the plan, the scheduler, an executor and the store."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tipc.errors import RunError, TipcError, count
from tipc.execute.accelerators import Accelerator
from tipc.execute.cards import MachineCards
from tipc.execute.context import Context
from tipc.execute.executor import Executor
from tipc.execute.executors import make_executor
from tipc.execute.gpu_memory import MemoryWatch
from tipc.execute.leases.turns import Leases
from tipc.execute.loop import Loop
from tipc.execute.options import Options
from tipc.execute.signals import catching_signals
from tipc.model.events import Listener, Notice, RunFinished, RunStarted
from tipc.model.results import Results
from tipc.model.reuse import Reuse
from tipc.plan.suite import Suite
from tipc.schedule.scheduler import Scheduler
from tipc.session.capacity import Room
from tipc.session.preflight import Survey
from tipc.session.scope import fresh_scope, resumed_scope, why_another_run
from tipc.store.folder import HOME, JOURNAL, new_folder, recent_folders, remember_as_latest
from tipc.store.journal_reader import Journal, first_line
from tipc.store.journal_writer import JournalWriter
from tipc.store.resume import Resume
from tipc.store.status_log import StatusLog


class Outcome(NamedTuple):
    results: Results  # of the jobs that this run selected
    whole_folder: Results
    signal: int | None  # the one that interrupted the run


def choose_folder(suite: Suite, options: Options) -> Path:
    if isinstance(options.resume, bool):
        if options.out is not None:
            return Path(options.out)
        return _latest_run_of(suite) if options.resume else new_folder()
    if options.out is not None and os.path.abspath(options.out) != os.path.abspath(options.resume):
        raise TipcError("--out and --resume name different folders; a resumed run goes on in its own")
    if not (Path(options.resume) / JOURNAL).is_file():
        raise TipcError(f"cannot resume: {options.resume} is not a run folder, as it has no {JOURNAL}")
    return Path(options.resume)


def run_suite(suite: Suite, options: Options, folder: Path, listeners: Sequence[Listener] = ()) -> Outcome:
    with ExitStack() as stack:
        interactive = _interactive_job(suite, options)
        executor = stack.enter_context(closing(_executor(options, interactive)))
        machine = stack.enter_context(closing(MachineCards(Accelerator(options.accelerator), options.card_bytes)))
        room = Room(options, executor, machine)
        # An existing folder is locked at once; a new one is made only when nothing can be refused any more.
        writer = stack.enter_context(closing(JournalWriter(folder))) if (folder / JOURNAL).exists() else None
        earlier = _earlier_runs(writer, folder, suite, options)
        survey = Survey(suite, executor)
        capacity = room.fit(survey, folder)
        if writer is None:
            writer = stack.enter_context(closing(JournalWriter(folder)))
            earlier = _earlier_runs(writer, folder, suite, options)
        own_paths = {*survey.logs, *map(os.path.abspath, (folder / JOURNAL, folder / "logs", HOME))}
        reuse, scope = Reuse(), fresh_scope(suite, survey.planned)
        if earlier:
            reuse = Resume(earlier, str(folder), own_paths)
            scope = resumed_scope(suite, earlier, reuse)
        everyone: list[Listener] = [writer, StatusLog(folder), *listeners]
        context = stack.enter_context(closing(Context(executor, options, str(folder), everyone, reuse, own_paths)))
        if earlier:
            _reclaim(earlier, context)
        for text in (*map(str, survey.outputs.warnings), *room.notes):
            context.emit(Notice(text))
        context.interactive = interactive
        if room.cards:
            context.leases = stack.enter_context(closing(Leases(machine, room.cards, context.remark)))
        sources = tuple(planner.source for planner in suite.planners)
        is_partial = suite.selection.is_partial
        pool = capacity.pool or ()
        context.emit(
            RunStarted(suite.mode, sources, survey.total, is_partial, capacity.slots, pool, executor.name, scope)
        )
        if context.error:
            raise TipcError(str(context.error))  # nothing has run
        remember_as_latest(folder)
        scheduler = Scheduler(
            survey.jobs(), capacity, survey.services.clients, survey.output_locks, reuse, other_runs=context.leases
        )
        watch = MemoryWatch(machine, executor) if room.cards else None
        with catching_signals() as signals:
            Loop(scheduler, context, survey.references, watch, has_always=survey.has_always).run(signals)
        context.emit(RunFinished(interrupted=bool(signals.stops)))
        if context.error:
            raise RunError(str(context.error))
        journal = Journal(folder, writer.lines())
    results = journal.latest_results()
    return Outcome(results, journal.results() if earlier else results, signals.stops[0] if signals.stops else None)


def _latest_run_of(suite: Suite) -> Path:
    reasons = []
    for folder in recent_folders():
        if (header := first_line(folder)) is not None:
            if (reason := why_another_run(header, suite)) is None:
                return folder
            reasons.append(f"{folder}, is {reason}")
    if not reasons:
        raise TipcError("no run has been started from this folder; name a run folder")
    raise TipcError(f"cannot resume: no run of these paths in this mode was started here; the latest, {reasons[0]}")


def _earlier_runs(writer: JournalWriter | None, folder: Path, suite: Suite, options: Options) -> Journal | None:
    if writer is None or writer.is_empty:
        return None
    if not options.resume:
        raise TipcError(f"{folder} holds an earlier run; add --resume to go on with it, or choose another --out")
    journal = Journal(folder)
    if journal.header and (reason := why_another_run(journal.header, suite)):
        raise TipcError(f"cannot resume: {folder} holds {reason}; name the same paths and mode, or start a new run")
    return journal


def _interactive_job(suite: Suite, options: Options) -> str | None:
    if not options.interactive:
        return None
    if options.executor != "local":
        raise TipcError("--interactive needs this machine's terminal; leave out --executor")
    ids = list(islice(suite.selected_ids(), 1000))
    if not ids:
        raise suite.why_empty()
    if len(ids) > 1:
        raise TipcError(
            f"--interactive is for one job, and {count(len(ids), 'job')} are selected; name one with --only"
        )
    return ids[0]


def _executor(options: Options, interactive: str | None) -> Executor:
    if interactive is None:
        return make_executor(options.executor, options.grace, options.executor_options)
    from tipc.execute.interactive import InteractiveExecutor

    return InteractiveExecutor(options.grace, interactive)


def _reclaim(journal: Journal, context: Context) -> None:
    """End the jobs that a killed run left running. Their results are lost, and they must not meet their reruns."""
    executor = context.executor
    for name in dict.fromkeys(launch.executor for launch in journal.open_launches.values()):
        launches = [launch for launch in journal.open_launches.values() if launch.executor == name]
        if name != executor.name and name != "local":
            raise TipcError(f"jobs of the earlier run may still be on the cluster; resume with --executor {name}")
        if name == "local" and (hosts := {launch.host for launch in launches} - {os.uname().nodename}):
            text = f"the earlier run was cut off on {hosts.pop()}; tipc cannot see its processes from here"
            context.emit(Notice(text))
        engine = executor if name == executor.name else make_executor(name, context.options.grace, ())
        if alive := engine.reclaim([launch.token for launch in launches]):
            context.emit(Notice(f"ended {count(alive, 'job')} that the earlier run had left running"))
