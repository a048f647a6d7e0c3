"""Joins the plan, the scheduler, an executor and the store."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tipc.errors import RunError, TipcError, count
from tipc.execute.context import Context
from tipc.execute.executor import Executor
from tipc.execute.options import Options
from tipc.execute.signals import catching_signals
from tipc.executors.registry import make_executor
from tipc.model.events import Listener, Notice, RunFinished, RunStarted
from tipc.model.results import Results, Scope
from tipc.plan.left_out import left_out_of
from tipc.plan.secrets import masker_for
from tipc.plan.suite import Suite
from tipc.schedule.demand import Capacity
from tipc.session.git import branch_here, commit_here
from tipc.session.preflight import Survey
from tipc.session.recording import Recording
from tipc.session.resuming import earlier_runs, reclaim
from tipc.session.reusing import look_back
from tipc.session.runner import Runner
from tipc.store.folder import JOURNAL, kept_from_cleaning, remember_as_latest
from tipc.store.history.latest import lengths
from tipc.store.journal_reader import Journal
from tipc.store.journal_writer import JournalWriter
from tipc.store.status_log import StatusLog


class Outcome(NamedTuple):
    results: Results  # of the jobs that this run selected
    whole_folder: Results
    signal: int | None  # the one that interrupted the run
    history_problem: str | None


def run_suite(suite: Suite, options: Options, folder: Path, listeners: Sequence[Listener] = ()) -> Outcome:
    with ExitStack() as stack:
        interactive = _interactive_job(suite, options)
        runner = Runner(_executor(options, interactive), options, stack)
        executor, room = runner.executor, runner.room
        # An existing folder is locked at once; a new one is made only when nothing can be refused any more.
        writer = stack.enter_context(closing(JournalWriter(folder))) if (folder / JOURNAL).exists() else None
        earlier = earlier_runs(writer, folder, suite, options)
        survey = Survey(suite, executor, keeps_all=options.changed or bool(earlier))
        own_paths = survey.own_paths
        own_paths.update(map(os.path.abspath, (folder / JOURNAL, folder / "logs")))
        capacity = room.fit(survey, folder)
        notes = [*map(str, survey.outputs.warnings), *room.notes]
        notes += reclaim(earlier, executor, options.grace) if earlier else ()
        keys, reuse, scope, more_notes = look_back(suite, options, survey, folder, earlier)
        for origin in reuse.origins():
            stack.enter_context(kept_from_cleaning(origin))
        if writer is None:
            writer = stack.enter_context(closing(JournalWriter(folder)))
            if not writer.is_empty:
                raise TipcError(f"another tipc has just run in {folder}; choose another --out")
        everyone: list[Listener] = [writer, StatusLog(folder), *listeners]
        context = Context(executor, options, str(folder), everyone, reuse, own_paths, keys, masker_for(suite.planners))
        runner.equip(context, capacity)
        for text in notes + more_notes:
            context.emit(Notice(text))
        context.interactive = interactive
        context.emit(_start_of(suite, survey.total, scope, capacity, context))
        if context.error:
            raise TipcError(str(context.error))  # nothing has run
        remember_as_latest(folder)
        recording = Recording(suite, folder)
        context.run_mark = keys.files.begin_run(None if executor.runs_here else options.grace)
        with catching_signals() as signals:
            try:
                runner.run(survey, capacity, context, signals, partial(lengths, suite.mode))
            finally:
                keys.files.end_run()
        context.emit(RunFinished(interrupted=bool(signals.stops)))
        if context.error:
            raise RunError(str(context.error))
        journal = Journal(folder, writer.lines())
        results = recording.finish(journal)
    whole = journal.results() if earlier else results
    return Outcome(results, whole, signals.stops[0] if signals.stops else None, recording.problem)


def _start_of(suite: Suite, total: int, scope: Scope, capacity: Capacity, context: Context) -> RunStarted:
    commit, dirty = commit_here()
    return RunStarted(
        mode=suite.mode,
        sources=tuple(planner.source for planner in suite.planners),
        total=total,
        partial=suite.selection.is_partial,
        slots=capacity.slots,
        pool=capacity.pool or (),
        executor=context.executor.name,
        scope=scope,
        settings=context.options.settings,
        left_out=left_out_of(suite),
        name=os.path.basename(context.folder),
        commit=commit,
        dirty=dirty,
        branch=branch_here() if commit else "",
        interactive=context.options.interactive,
    )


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
    from tipc.executors.interactive import InteractiveExecutor

    return InteractiveExecutor(options.grace, interactive)
