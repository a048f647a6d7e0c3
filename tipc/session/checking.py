"""Finds the faults that show only once a matrix is planned, for `tipc check`."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from more_itertools import consume

from tipc.errors import Fault, MatrixError, TipcError
from tipc.matrix.formula import Unset, choose
from tipc.matrix.spec import MatrixSpec
from tipc.model.job import Job
from tipc.model.values import BadValue
from tipc.plan.namespace import Namespace
from tipc.plan.outputs import Outputs
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite

JOBS_PER_MODE = 10_000


class Checker:
    """Plans every mode of every matrix, and collects the faults without stopping at the first."""

    def __init__(self, matrices: Sequence[MatrixSpec]) -> None:
        self.faults = [fault for matrix in matrices for fault in matrix.origin.warnings]
        self.cut_short: list[str] = []  # These files have more jobs than were planned.
        self._not_empty: set[MatrixSpec] = set()
        # Files are grouped as one run could take them. A config and its conversion would have the same ids.
        runs: dict[tuple[str, str], list[MatrixSpec]] = defaultdict(list)
        for matrix in matrices:
            for mode in matrix.modes or [""]:
                runs[mode, os.path.splitext(matrix.origin.file)[1]].append(matrix)
        for (mode, _), together in runs.items():
            self._check_run(together, mode)
        message = "no jobs in any mode: `exclude` and `when` drop every combination"
        self.faults += [each.origin.fault_at(("steps",), message) for each in matrices if each not in self._not_empty]

    def _check_run(self, matrices: list[MatrixSpec], mode: str) -> None:
        suites = []
        for matrix in matrices:
            try:
                suites.append(Suite([matrix], mode, Selection()))
            except MatrixError as error:
                self._not_empty.add(matrix)
                self.faults += error.faults
        outputs = Outputs(suite.planners[0] for suite in suites)
        for suite in suites:
            matrix = suite.planners[0].spec
            if unset := list(_unset_axes(suite.planners[0].namespace)):
                self._not_empty.add(matrix)
                self.faults += unset
                continue
            try:
                jobs = list(islice(suite.jobs(), JOBS_PER_MODE + 1))
            except MatrixError as error:
                self._not_empty.add(matrix)
                self.faults += [*error.faults, *_faults_by_step(matrix, mode)]
                continue
            if jobs:
                self._not_empty.add(matrix)
            for job in jobs:
                outputs.add(job)
            if len(jobs) > JOBS_PER_MODE and matrix.origin.file not in self.cut_short:
                self.cut_short.append(matrix.origin.file)
            if any(job.is_service for job in jobs):
                self.faults += _order_faults(matrix, jobs)
        self.faults += [*outputs.errors, *outputs.warnings]


def _unset_axes(namespace: Namespace) -> Iterator[Fault]:
    """Yields a warning for each axis that reads an unset environment variable, since its jobs cannot be checked."""
    for axis in namespace.spec.axes:
        try:
            choose(namespace.spec.axes[axis], namespace.scope({}))
        except Unset as error:
            message = f"axes.{axis}: ${error.variable} is not set, so the jobs were not checked"
            yield namespace.spec.origin.warning_at(("axes", axis), message)
        except BadValue:  # Planning reports it.
            continue


def _faults_by_step(matrix: MatrixSpec, mode: str) -> Iterator[Fault]:
    """Plans each step alone, and yields its errors. Planning the whole matrix would stop at the first error."""
    for step in matrix.steps:
        try:
            consume(Suite([matrix], mode, Selection(steps=(step,))).jobs(), JOBS_PER_MODE)
        except MatrixError as error:
            yield from error.faults
        except TipcError:  # The step does not run in this mode.
            continue


def _order_faults(matrix: MatrixSpec, jobs: list[Job]) -> Iterator[Fault]:
    from tipc.session.services import Services, check_order

    services = Services()
    for job in jobs:
        services.add(job)
    try:
        check_order(jobs, services.clients)
    except TipcError as error:
        served = {job.step for job in jobs if job.is_service}
        waiting = (name for name, step in matrix.steps.items() if served.intersection(step.get("after", ())))
        yield matrix.origin.fault_at(("steps", next(waiting, min(served)), "after"), str(error))
