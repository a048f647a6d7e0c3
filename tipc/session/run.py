"""Carries out a run stage by stage: it plans the jobs, decides what to reuse, runs them and records the results."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tipc.errors import RunError, TipcError, count
from tipc.execute.context import Context
from tipc.execute.debug import masked_logger
from tipc.execute.executor import Executor
from tipc.execute.options import Options
from tipc.execute.signals import catching_signals
from tipc.executors.registry import make_executor
from tipc.model.events import Listener, Notice, RunFinished, RunStarted
from tipc.model.results import Results, Scope
from tipc.plan.left_out import left_out_of
from tipc.plan.suite import Suite
from tipc.schedule.demand import Capacity
from tipc.session.git import branch_here, commit_here
from tipc.session.preflight import Survey
from tipc.session.recorder import HistoryRecorder
from tipc.session.resuming import journal_to_resume, reclaim
from tipc.session.reusing import look_back
from tipc.session.runner import Runner
from tipc.store.folder import JOURNAL, kept_from_cleaning, remember_as_latest
from tipc.store.history.latest import lengths
from tipc.store.journal_reader import Journal
from tipc.store.journal_writer import JournalWriter
from tipc.store.status_log import StatusLog

log = masked_logger("tipc.run")


class Outcome(NamedTuple):
    """Tells the caller how a run ended."""

    results: Results  # These cover only the jobs that this run selected.
    whole_folder: Results
    signal: int | None  # This signal interrupted the run.
    history_problem: str | None


def run_suite(suite: Suite, options: Options, folder: Path, listeners: Sequence[Listener] = ()) -> Outcome:
    with ExitStack() as stack:
        run = _Run(suite, options, folder, listeners, stack)
        for stage in (
            run.open_executor,
            run.read_folder,
            run.plan_jobs,
            run.fit_capacity,
            run.end_leftover_jobs,
            run.decide_reuse,
            run.create_folder,
            run.announce_start,
            run.run_jobs,
            run.record_results,
        ):
            log.debug("stage %s", stage.__name__)
            stage()
    return run.outcome()


class _Run:
    """Carries out a run, with one method for each stage. Call them in order, since each builds on the ones before.

    Any stage before `run_jobs` can refuse the run by raising `TipcError`.
    """

    def __init__(
        self, suite: Suite, options: Options, folder: Path, listeners: Sequence[Listener], stack: ExitStack
    ) -> None:
        self._suite, self._options, self._folder = suite, options, folder
        # The stages put whatever they open on `stack`, which closes it when the run ends.
        self._listeners, self._stack = listeners, stack
        self._notes: list[str] = []  # The user sees these once the run is sure to start.

    def open_executor(self) -> None:
        self._interactive = _interactive_job(self._suite, self._options)
        self._executor = _executor(self._options, self._interactive)
        self._runner = Runner(self._suite, self._executor, self._options, self._stack)

    def read_folder(self) -> None:
        """If the run folder already has a journal, locks the folder and reads the earlier runs from the journal."""
        self._had_journal = (self._folder / JOURNAL).exists()
        self._earlier: Journal | None = None
        if self._had_journal:
            self._writer = self._stack.enter_context(closing(JournalWriter(self._folder)))
            if not self._writer.is_empty:
                self._earlier = journal_to_resume(self._folder, self._suite, self._options)

    def plan_jobs(self) -> None:
        self._survey = Survey(self._suite, self._executor, keeps_all=self._options.changed or bool(self._earlier))
        self._survey.own_paths.update(map(os.path.abspath, (self._folder / JOURNAL, self._folder / "logs")))
        self._notes += map(str, self._survey.outputs.warnings)

    def fit_capacity(self) -> None:
        self._capacity = self._runner.resources.fit(self._survey, self._folder)
        self._notes += self._runner.resources.notes

    def end_leftover_jobs(self) -> None:
        if self._earlier:
            self._notes += reclaim(self._earlier, self._executor, self._options.grace)

    def decide_reuse(self) -> None:
        self._past = look_back(self._suite, self._options, self._survey, self._folder, self._earlier)
        self._notes += self._past.notes
        for origin in self._past.reuse.origins():
            self._stack.enter_context(kept_from_cleaning(origin))

    def create_folder(self) -> None:
        """Creates the run folder. This stage comes after every check, so that a refused run leaves no folder behind."""
        if not self._had_journal:
            self._writer = self._stack.enter_context(closing(JournalWriter(self._folder)))
            if not self._writer.is_empty:
                raise TipcError(f"another tipc has just run in {self._folder}; choose another --out")

    def announce_start(self) -> None:
        listeners: list[Listener] = [self._writer, StatusLog(self._folder), *self._listeners]
        context = self._context = self._runner.open_context(
            self._survey, self._capacity, self._folder, listeners, self._past.reuse, self._past.keys
        )
        context.interactive = self._interactive
        for text in self._notes:
            context.emit(Notice(text))
        context.emit(_start_of(self._suite, self._survey.total, self._past.scope, self._capacity, context))
        if context.error:
            raise TipcError(str(context.error))  # No job has run, so this is a refusal and not a `RunError`.
        remember_as_latest(self._folder)
        self._recorder = HistoryRecorder(self._suite, self._folder)

    def run_jobs(self) -> None:
        context, files = self._context, self._past.keys.files
        context.run_mark = files.begin_run(None if self._executor.runs_here else self._options.grace)
        with catching_signals() as signals:
            try:
                self._runner.run(self._survey, self._capacity, context, signals, partial(lengths, self._suite.mode))
            finally:
                files.end_run()
        self._signal = signals.stops[0] if signals.stops else None
        context.emit(RunFinished(interrupted=bool(signals.stops)))
        if context.error:
            raise RunError(str(context.error))

    def record_results(self) -> None:
        self._journal = Journal(self._folder, self._writer.lines())
        self._results = self._recorder.finish(self._journal)

    def outcome(self) -> Outcome:
        whole = self._journal.results() if self._earlier else self._results
        return Outcome(self._results, whole, self._signal, self._recorder.problem)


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
