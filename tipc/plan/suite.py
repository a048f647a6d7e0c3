"""Joins the jobs of several matrices into one plan."""

import copy
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import repeat
from typing import Self

from tipc.errors import MatrixError, TipcError, listing, suggest
from tipc.matrix.expression import parse_expression
from tipc.matrix.spec import MatrixSpec
from tipc.model.job import Edge, EdgeKind, Group, Job
from tipc.model.values import BadValue
from tipc.plan.planner import Planner
from tipc.plan.secrets import masker_for
from tipc.plan.selection import Selection
from tipc.plan.selector import WHERE, Selector


class Suite:
    """Plans the jobs of several matrices.

    The constructor checks the mode and the selection. Each call of `jobs` plans again, one job at a time.
    """

    def __init__(self, specs: Sequence[MatrixSpec], mode: str | None, selection: Selection) -> None:
        self.left_out: dict[str, str] = {}  # This says why a matrix does not run, by its path.
        self.without_mode: list[str] = []
        self.without_jobs: list[str] = []  # `jobs` lists the matrices that give no job here.
        self.thinned_away: list[str] = []  # `jobs` lists the steps that --pairwise leaves with no job here.
        self.planners: list[Planner] = []
        try:
            where_names = {name for text in selection.where for name in parse_expression(text).names}
        except BadValue as error:
            raise TipcError(f"--where: {error.message}") from None
        for spec in specs:
            if (chosen := _choose_mode(spec, mode)) is None:
                self.without_mode.append(spec.origin.file)
            else:
                self.planners.append(Planner(spec, chosen))
        if not self.planners:
            raise _unknown_mode(specs, mode or "")
        self.mode = self.planners[0].namespace.mode
        self._check_keys()
        self._select(selection)
        self._check_selectors(where_names, specs)

    def reselected(self, selection: Selection) -> Self:
        """Returns a copy of the suite with another selection. It is no error if that selection matches no job."""
        other = copy.copy(self)
        other._select(selection)
        return other

    def jobs(self) -> Iterator[Job]:
        in_shard = iter(self._shard()[0]) if self.selection.shard else repeat(True)
        self.without_jobs, self.thinned_away = [], []
        last_with_lock: dict[str, str] = {}
        for selector in self._selectors:
            planner, seen = selector.planner, set()
            with placing_faults(planner):
                file = planner.file_rules
                ahead = last_with_lock.get(file.lock) if file.lock is not None else None
                locked = (Edge(EdgeKind.ENDED, Group(ahead), order_only=True),) if ahead else ()
                previous: tuple[Edge, ...] = ()
                for cell in selector.cells():
                    if not next(in_shard):
                        continue
                    seen.add(cell.step)
                    job = planner.job(cell)
                    job.edges += locked + previous
                    if file.serial and not job.is_service:  # A service has to run beside its clients.
                        previous = (Edge(EdgeKind.ENDED, job.id, order_only=True),)
                    yield job
            if not seen:
                self.without_jobs.append(planner.source)
            elif file.lock is not None:
                last_with_lock[file.lock] = file.key
            if self.selection.pairwise:
                unseen = (step for step in planner.steps.values() if step not in seen and selector.is_thinned(step))
                self.thinned_away += [f"{planner.key}:{step.name}" for step in unseen]

    def selected_ids(self) -> Iterator[str]:
        """Yields the ids of the jobs that were selected directly, without their dependencies and clean-ups."""
        for selector in self._selectors:
            with placing_faults(selector.planner):
                yield from map(selector.planner.job_id, selector.selected())

    def has_id(self, job_id: str) -> bool:
        for planner in self.planners:
            with placing_faults(planner):
                if planner.find(job_id):
                    return True
        return False

    def size(self, sampled: bool) -> float:
        total = 0.0
        for selector in self._selectors:
            with placing_faults(selector.planner):
                total += selector.size(sampled)
        return total / (self.selection.shard[1] if self.selection.shard else 1)

    def shard_digest(self) -> str | None:
        """Returns a digest of the whole plan. Two shards have the same digest if they come from the same plan."""
        if not self.selection.shard:
            return None
        facts = self._shard()[1], self.mode, [planner.spec.table for planner in self.planners]
        return hashlib.blake2s(ascii(facts).encode(), digest_size=12).hexdigest()

    def why_empty(self) -> TipcError:
        """Returns the error for a plan that turned out to have no jobs."""
        selection, first = self.selection, self.planners[0]
        if selection.filters or selection.shard:
            given = [f"--where {text!r}" for text in selection.where] + [f"--step {step}" for step in selection.steps]
            given += [f"--shard {selection.shard[0]}/{selection.shard[1]}"] if selection.shard else []
            names = {name for text in selection.where for name in parse_expression(text).names}
            choices = first.namespace.choices
            hints = [
                f"; {name} can be {listing(dict.fromkeys(repr(choice.params[name]) for choice in choices(axis)), 8)}"
                for name, axis in first.spec.axis_of.items()
                if name in names
            ]
            gates = [step.name for planner in self.planners for step in planner.steps.values() if step.judged]
            if selection.shard and gates:
                hints.append(f"; {listing(gates)} must share a shard with all that is in `after`, so use fewer")
            return TipcError(f"no job matches {' '.join(given)}{''.join(hints)}")
        in_mode = f" in mode {self.mode}" if self.mode else ""
        if len(self.planners) > 1:
            return TipcError(f"none of the {len(self.planners)} files has a job{in_mode}")
        reason = "`exclude` and `when` drop every combination" if first.steps else "nothing is set to run in it"
        return first.spec.origin.error(BadValue(f"no jobs{in_mode}: {reason}"))

    def _select(self, selection: Selection) -> None:
        self.selection = selection
        self._split: tuple[Sequence[bool], str] | None = None
        # An id may itself hold a `*`, so a word is a pattern only if no job has just that id.
        self._globs = [word for word in selection.only if re.search(r"[*?[]", word) and not self.has_id(word)]
        self._selectors = []
        for planner in self.planners:
            with placing_faults(planner):
                self._selectors.append(Selector(planner, selection, self._globs))

    def _shard(self) -> tuple[Sequence[bool], str]:
        """Returns one flag per selected job, true if it is in this shard. Also returns a digest of all those jobs."""
        if self._split is None:
            from tipc.plan.shard import Lengths, Shards

            assert self.selection.shard
            targets = {Group(planner.key, step.name) for planner in self.planners for step in planner.link_targets()}
            lengths = None if self.selection.lengths is None else Lengths(self.selection.lengths)
            gates = {
                Group(planner.key, step.name): [Group(planner.key, other.name) for other in step.judged]
                for planner in self.planners
                for step in planner.steps.values()
            }
            shards = Shards(self._jobs_of_all_shards(), targets, gates, self.selection.shard[1], lengths)
            if lengths:
                lengths.check_used()
            self._split = shards.members(self.selection.shard[0]), shards.digest
        return self._split

    def _jobs_of_all_shards(self) -> Iterator[Job]:
        for selector in self._selectors:
            with placing_faults(selector.planner):
                yield from map(selector.planner.job, selector.cells())

    def _check_keys(self) -> None:
        seen: dict[str, Planner] = {}
        for planner in self.planners:
            if (other := seen.setdefault(planner.key, planner)) is not planner:
                names = f"{other.source or other.key} and {planner.source or planner.key}"
                raise TipcError(f"{names} would give their jobs the same ids; rename one, or run them apart")

    def _check_selectors(self, where_names: set[str], specs: Sequence[MatrixSpec]) -> None:
        names = sorted({name for selector in self._selectors for name in selector.names}) if where_names else []
        for name in sorted(where_names.difference(names)):
            raise TipcError(f"--where: unknown name {name!r} (text needs quotes){suggest(name, names)}")
        for text in self.selection.where:
            from tipc.matrix.mistakes.where import where_mistakes

            for message in where_mistakes(specs, text):
                raise TipcError(f"--where: {message}")
        steps = dict.fromkeys(name for planner in self.planners for name in planner.steps)
        for step in self.selection.steps:
            if step not in steps:
                raise TipcError(f"--step: there is no step {step!r} to run{suggest(step, steps)}")
        missing, globs = dict.fromkeys(self.selection.only), self._globs
        for selector in self._selectors if missing else ():
            with placing_faults(selector.planner):
                for job_id in map(selector.planner.job_id, selector.cells()):
                    for word in (job_id, *(glob for glob in globs if glob in missing and fnmatchcase(job_id, glob))):
                        missing.pop(word, None)
        if missing:
            raise TipcError(f"--only: no selected job has the id {listing(missing)}; `tipc plan` lists the ids")


@contextmanager
def placing_faults(planner: Planner) -> Iterator[None]:
    """Turns a bad value into an error that names its file and line."""
    try:
        yield
    except BadValue as error:
        message = masker_for([planner])(error.message)
        if error.path == WHERE:
            raise TipcError(f"--where: {message}") from None
        raise planner.spec.origin.error(BadValue(message, error.path)) from None


def _choose_mode(spec: MatrixSpec, mode: str | None) -> str | None:
    if not mode and len(spec.modes) > 1:
        raise spec.origin.error(BadValue(f"name a mode: {listing(spec.modes, 12)}"))
    chosen = mode or next(iter(spec.modes), "")
    if chosen in spec.origin.refused_modes:
        raise MatrixError(spec.origin.refused_modes[chosen])
    return chosen if not mode or mode in spec.modes else None


def _unknown_mode(specs: Sequence[MatrixSpec], mode: str) -> TipcError:
    if not specs:
        return TipcError("there is no matrix to plan")
    modes = dict.fromkeys(name for spec in specs for name in spec.modes)
    no_modes = "; these matrices have no modes" if len(specs) > 1 else "; this matrix has no modes"
    message = f"unknown mode {mode!r}{suggest(mode, modes) or no_modes}"
    return MatrixError(specs[0].origin.fault_at(("modes",), message)) if len(specs) == 1 else TipcError(message)
