"""Takes the executor and the cards for a run, and drives its jobs on them."""

from contextlib import ExitStack, closing

from tipc.execute.accelerators import Accelerator
from tipc.execute.cards import MachineCards
from tipc.execute.context import Context
from tipc.execute.executor import Executor
from tipc.execute.gpu_memory import MemoryWatch
from tipc.execute.loop import Loop
from tipc.execute.options import Options
from tipc.execute.signals import Signals
from tipc.schedule.demand import Capacity
from tipc.schedule.order import Lengths
from tipc.schedule.scheduler import Scheduler
from tipc.session.capacity import Room
from tipc.session.preflight import Survey


class Runner:
    def __init__(self, executor: Executor, options: Options, stack: ExitStack) -> None:
        """All that it opens is closed with the `stack`."""
        self.executor, self._stack = stack.enter_context(closing(executor)), stack
        machine = MachineCards(Accelerator(options.accelerator), options.card_bytes)
        self._machine = stack.enter_context(closing(machine))
        self.room = Room(options, executor, machine)

    def equip(self, context: Context, capacity: Capacity) -> None:
        """Gives the jobs their part of the processors, and the means to lease cards."""
        self._stack.enter_context(closing(context))
        context.equal_part = capacity.equal_part
        if self.room.cards:
            from tipc.execute.leases.queue import Leases

            context.leases = self._stack.enter_context(closing(Leases(self._machine, self.room.cards, context.remark)))

    def run(
        self, survey: Survey, capacity: Capacity, context: Context, signals: Signals, lengths: Lengths | None = None
    ) -> None:
        clients, locks = survey.services.clients, survey.output_locks
        scheduler = Scheduler(survey.jobs(), capacity, clients, locks, context.reuse, lengths, context.leases)
        watch = MemoryWatch(self._machine, self.executor) if self.room.cards else None
        Loop(scheduler, context, survey.references, watch, has_always=survey.has_always).run(signals)
