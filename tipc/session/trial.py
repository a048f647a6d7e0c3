"""Runs a few jobs for `ab` or `bisect` and returns their results. It writes no journal and no history."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from tipc.execute.options import Options
from tipc.execute.signals import catching_signals
from tipc.executors.registry import make_executor
from tipc.model.environment import Tables
from tipc.model.events import Event, JobFinished, Notice
from tipc.model.job import Job
from tipc.model.key import Key
from tipc.model.results import JobResult
from tipc.model.reuse import Reuse
from tipc.plan.suite import Suite
from tipc.session.preflight import Survey
from tipc.session.runner import Runner


class Interrupted(KeyboardInterrupt):
    """The jobs were stopped by a signal, such as Ctrl-C."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


class _NoKeys:
    """Gives every job an empty reuse key, which saves hashing files. No later run reuses these results."""

    def key(self, job: Job) -> Key:
        return Key("", "", "")

    def tables(self, key: Key) -> Tables:
        return {}


def run_trial(
    suite: Suite, options: Options, folder: Path, reuse: Reuse, notify: Callable[[str], None]
) -> dict[str, JobResult]:
    """Runs the suite's jobs, and returns their results by id. Logs go into `folder`, and notices go to `notify`."""
    results: dict[str, JobResult] = {}

    def listen(event: Event) -> None:
        if isinstance(event, JobFinished):
            results[event.result.id] = event.result
        elif isinstance(event, Notice):
            notify(event.text)

    (folder / "logs").mkdir(parents=True)
    with ExitStack() as stack:
        runner = Runner(suite, make_executor("local", options.grace, ()), options, stack)
        survey = Survey(suite, runner.executor)
        capacity = runner.resources.fit(survey, folder)
        context = runner.open_context(survey, capacity, folder, [listen], reuse, _NoKeys())
        for text in runner.resources.notes:
            context.remark(text)
        with catching_signals() as signals:
            runner.run(survey, capacity, context, signals)
    if signals.stops:
        raise Interrupted(signals.stops[0])
    return results
