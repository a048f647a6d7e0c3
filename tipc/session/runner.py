"""Sets up the executor and the cards for a run, and runs the jobs on them."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from tipc.execute.accelerators import Accelerator
from tipc.execute.cards import MachineCards
from tipc.execute.context import Context
from tipc.execute.debug import hide_from_log
from tipc.execute.executor import Executor
from tipc.execute.gpu_memory import MemoryWatch
from tipc.execute.loop import Loop
from tipc.execute.options import Options
from tipc.execute.signals import Signals
from tipc.model.events import Listener
from tipc.model.reuse import KeySource, Reuse
from tipc.plan.secrets import masker_for
from tipc.plan.suite import Suite
from tipc.schedule.demand import Capacity
from tipc.schedule.order import Lengths
from tipc.schedule.scheduler import Scheduler
from tipc.session.capacity import Resources
from tipc.session.debug import debug_listeners
from tipc.session.preflight import Survey


class Runner:
    def __init__(self, suite: Suite, executor: Executor, options: Options, stack: ExitStack) -> None:
        """Registers the executor and the cards with `stack`, which closes them when the run ends."""
        self.executor, self._stack = stack.enter_context(closing(executor)), stack
        self._options, self._mask = options, masker_for(suite.planners)
        hide_from_log(options.executor_options, self._mask.secrets)
        machine = MachineCards(Accelerator(options.accelerator), options.card_bytes)
        self._machine = stack.enter_context(closing(machine))
        self.resources = Resources(options, executor, machine)

    def open_context(
        self,
        survey: Survey,
        capacity: Capacity,
        folder: Path,
        listeners: Sequence[Listener],
        reuse: Reuse,
        keys: KeySource,
    ) -> Context:
        """Builds the `Context`, the state that all jobs of the run share, and prepares to reserve cards."""
        listeners = [*listeners, *debug_listeners()]
        context = Context(
            self.executor, self._options, str(folder), listeners, reuse, survey.own_paths, keys, self._mask
        )
        self._stack.enter_context(closing(context))
        context.equal_part = capacity.equal_part
        if self.resources.cards:
            from tipc.execute.leases.queue import Leases

            leases = Leases(self._machine, self.resources.cards, context.remark)
            context.leases = self._stack.enter_context(closing(leases))
        return context

    def run(
        self, survey: Survey, capacity: Capacity, context: Context, signals: Signals, lengths: Lengths | None = None
    ) -> None:
        clients, locks = survey.services.clients, survey.output_locks
        scheduler = Scheduler(survey.jobs(), capacity, clients, locks, context.reuse, lengths, context.leases)
        watch = MemoryWatch(self._machine, self.executor) if self.resources.cards else None
        Loop(scheduler, context, survey.references, watch, has_always=survey.has_always).run(signals)
