"""Joins plan, runner and results into one run. The command line and the library both come through here."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tipc.errors import RunError, TipcError, count
from tipc.plan.suite import Suite
from tipc.results.folder import JOURNAL, latest_folder, new_folder, remember_as_latest
from tipc.results.journal_reader import read_history
from tipc.results.journal_writer import JournalWriter
from tipc.results.records import Results
from tipc.results.status_log import StatusLog
from tipc.runner.cards import find_pool, inherited_cards
from tipc.runner.events import Event, JobFinished, JobResult, Listener, Notice, RunFinished, RunStarted
from tipc.runner.executors import make_executor
from tipc.runner.executors.base import Executor
from tipc.runner.executors.command import OWN_THREADS
from tipc.runner.loop import Loop
from tipc.runner.options import Options
from tipc.runner.preflight import allow_descriptors, check_pool, survey
from tipc.runner.resources import Capacity
from tipc.runner.resume import History, Resumption
from tipc.runner.signals import catching_signals
from tipc.runner.task import Context

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


class Outcome(NamedTuple):
    results: Results
    signal: int | None  # the one that interrupted the run


def choose_folder(options: Options) -> Path:
    if isinstance(options.resume, bool):
        if options.out is not None:
            return Path(options.out)
        return _existing(latest_folder()) if options.resume else new_folder()
    if options.out is not None and os.path.abspath(options.out) != os.path.abspath(options.resume):
        raise TipcError("--out and --resume name different folders; a resumed run goes on in its own")
    return _existing(Path(options.resume))


def conduct(suite: Suite, options: Options, folder: Path, listeners: Sequence[Listener] = ()) -> Outcome:
    executor = make_executor(options.executor, options.grace, options.executor_options)
    capacity = _capacity(options, executor)
    with ExitStack() as stack:
        stack.callback(executor.close)
        # An existing folder is locked at once; a new one is made only when nothing can be refused any more.
        journal = _open_journal(folder, stack) if (folder / JOURNAL).exists() else None
        history = _history(journal, folder, options)
        found = survey(suite, executor, history.results if history else ())
        allow_descriptors(min(capacity.slots, found.total))
        if capacity.pool is not None:
            check_pool(found.widest, capacity.pool, inherited=options.gpus is None)
        executor.connect([os.getcwd(), _nearest_existing(folder)], found.widest)
        if journal is None:
            history = _history(journal := _open_journal(folder, stack), folder, options)
        ended: list[JobResult] = []
        everyone: list[Listener] = [journal, StatusLog(folder), *listeners]

        def emit(event: Event) -> None:
            if isinstance(event, JobFinished):
                ended.append(event.result)
            for listener in everyone:
                listener(event)

        if history:
            _reclaim(history, executor, options, emit)
        if options.gpus is not None and not set(capacity.pool or ()) <= set(inherited_cards() or capacity.pool or ()):
            emit(Notice("--gpus names cards outside the inherited CUDA_VISIBLE_DEVICES"))
        start = _run_started(suite, found.total, capacity, executor, history, found.absent)
        started = time.time()
        try:
            emit(start)
        except RunError as error:
            raise TipcError(str(error)) from None  # nothing has run
        remember_as_latest(folder)
        threads = cache(lambda: _threads(stack))
        context = Context(executor, options, os.getcwd(), os.path.abspath(folder), emit, lambda f: threads().submit(f))
        resumption = Resumption(history, context.folder) if history else None
        leasing = options.gpus is not None
        jobs = found.jobs if len(found.jobs) == found.total else suite.jobs()
        with catching_signals() as signals:
            Loop(jobs, capacity, context, resumption, has_always=found.has_always, leasing=leasing).run(signals)
        emit(RunFinished(interrupted=bool(signals)))
    results = Results(
        folder=folder,
        jobs=sorted(ended, key=lambda job: job.position),
        total=start.total,
        mode=start.mode,
        sources=start.sources,
        pool=start.pool,
        started=started,
        seconds=time.time() - started,
        interrupted=bool(signals),
    )
    return Outcome(results, signals[0] if signals else None)


def _existing(folder: Path) -> Path:
    if not (folder / JOURNAL).is_file():
        raise TipcError(f"cannot resume: {folder} is not a run folder, as it has no {JOURNAL}")
    return folder


def _nearest_existing(folder: Path) -> str:
    return str(next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()))


def _open_journal(folder: Path, stack: ExitStack) -> JournalWriter:
    journal = JournalWriter(folder)
    stack.callback(journal.close)
    return journal


def _history(journal: JournalWriter | None, folder: Path, options: Options) -> History | None:
    if journal is None or journal.is_empty:
        return None
    if not options.resume:
        raise TipcError(f"{folder} holds an earlier run; add --resume to go on with it, or choose another --out")
    return read_history(folder)


def _capacity(options: Options, executor: Executor) -> Capacity:
    if executor.is_cluster and options.gpus is not None:
        raise TipcError(f"--gpus is for this machine's cards; with --executor {executor.name}, the cluster grants them")
    pool = None if executor.is_cluster else find_pool(options.gpus)
    if options.jobs is None and options.gpus is not None and pool:
        # Jobs with no card get slots of their own, so that they never keep a card idle.
        return Capacity(2 * len(pool), len(pool), pool)
    slots = options.jobs or executor.default_slots
    return Capacity(slots, slots, pool, cards_are_remote=executor.is_cluster)


def _reclaim(history: History, executor: Executor, options: Options, emit: Callable[[Event], None]) -> None:
    """End the jobs that a killed run left running. Their results are lost, and they must not meet their reruns."""
    for name in dict.fromkeys(straggler.executor for straggler in history.stragglers):
        stragglers = [straggler for straggler in history.stragglers if straggler.executor == name]
        if name != executor.name and name != "local":
            raise TipcError(f"jobs of the earlier run may still be on the cluster; resume with --executor {name}")
        if name == "local" and (hosts := {s.host for s in stragglers} - {os.uname().nodename}):
            emit(Notice(f"the earlier run was cut off on {hosts.pop()}; tipc cannot see its processes from here"))
        engine = executor if name == executor.name else make_executor(name, options.grace, ())
        if alive := engine.reclaim([straggler.token for straggler in stragglers]):
            emit(Notice(f"ended {count(alive, 'job')} that the earlier run had left running"))


def _run_started(
    suite: Suite, total: int, capacity: Capacity, executor: Executor, history: History | None, absent: set[str]
) -> RunStarted:
    selection = suite.selection
    partial = selection.filters or selection.pairwise or selection.shard is not None
    sources = tuple(planner.source for planner in suite.planners)
    obsolete = [job_id for job_id in absent if history and not partial and history.results[job_id].source in sources]
    mode, pool = suite.planners[0].space.mode, capacity.pool or ()
    return RunStarted(mode, sources, total, partial, capacity.slots, pool, executor.name, tuple(sorted(obsolete)))


def _threads(stack: ExitStack) -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return stack.enter_context(ThreadPoolExecutor(2, OWN_THREADS))
