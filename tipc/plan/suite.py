"""The jobs of several matrices as one plan."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tipc.errors import MatrixError, TipcError, listing, suggest
from tipc.matrix.expression import parse_expression
from tipc.matrix.literals import hopeless_comparisons
from tipc.matrix.model import Matrix, outline_of
from tipc.matrix.outline import Outline
from tipc.matrix.values import BadValue
from tipc.plan.job import Job
from tipc.plan.planner import Planner
from tipc.plan.selection import Selection
from tipc.plan.shard import Dealer


class Suite:
    """Checks the mode and the selectors at once; `jobs` then plans lazily, as often as it is called."""

    def __init__(self, matrices: Sequence[Matrix], mode: str | None, selection: Selection) -> None:
        self.selection = selection
        self.without_mode: list[str] = []
        self.without_jobs: list[str] = []  # filled in as `jobs` goes
        self.thinned_away: list[str] = []  # so is this: the steps that have no job under --pairwise
        self.planners: list[Planner] = []
        outlines = [outline_of(matrix) for matrix in matrices]
        try:
            where_names = {name for text in selection.where for name in parse_expression(text).names}
        except BadValue as error:
            raise TipcError(f"--where: {error.message}") from None
        for outline in outlines:
            if (chosen := _choose_mode(outline, mode)) is None:
                self.without_mode.append(outline.origin.file)
            else:
                self.planners.append(Planner(outline, chosen, selection))
        if not self.planners:
            raise _unknown_mode(outlines, mode or "")
        self._check_keys()
        self._check_selectors(where_names)

    def jobs(self) -> Iterator[Job]:
        dealer = Dealer(*self.selection.shard) if self.selection.shard else None
        self.without_jobs, self.thinned_away = [], []
        for planner in self.planners:
            seen = set()
            with placing_faults(planner):
                for node, picks in dealer.deal(planner) if dealer else planner.points():
                    seen.add(node)
                    yield planner.job(node, picks)
            if not seen:
                self.without_jobs.append(planner.source)
            if self.selection.pairwise:
                unseen = (node for node in planner.nodes if node not in seen and planner.is_thinned(node))
                self.thinned_away += [f"{planner.key}:{node.name}" for node in unseen]

    def size(self, sampled: bool) -> float:
        total = 0.0
        for planner in self.planners:
            with placing_faults(planner):
                total += planner.size(sampled)
        return total / (self.selection.shard[1] if self.selection.shard else 1)

    def why_empty(self) -> TipcError:
        """The error for a plan that turned out to have no jobs."""
        selection, first = self.selection, self.planners[0]
        if selection.filters or selection.shard:
            given = [f"--where {text!r}" for text in selection.where] + [f"--step {step}" for step in selection.steps]
            given += [f"--shard {selection.shard[0]}/{selection.shard[1]}"] if selection.shard else []
            names = {name for text in selection.where for name in parse_expression(text).names}
            hints = [
                f"; {name} can be {listing(dict.fromkeys(repr(c.params[name]) for c in first.space.choices(axis)), 8)}"
                for name, axis in first.outline.axis_of.items()
                if name in names
            ]
            return TipcError(f"no job matches {' '.join(given)}{''.join(hints)}")
        in_mode = f" in mode {first.space.mode}" if first.space.mode else ""
        if len(self.planners) > 1:
            return TipcError(f"none of the {len(self.planners)} files has a job{in_mode}")
        reason = "`exclude` and `when` drop every combination" if first.nodes else "nothing is set to run in it"
        return first.outline.origin.error(BadValue(f"no jobs{in_mode}: {reason}"))

    def _check_keys(self) -> None:
        seen: dict[str, Planner] = {}
        for planner in self.planners:
            if (other := seen.setdefault(planner.key, planner)) is not planner:
                names = f"{other.source or other.key} and {planner.source or planner.key}"
                raise TipcError(f"{names} would give their jobs the same ids; rename one, or run them apart")

    def _check_selectors(self, where_names: set[str]) -> None:
        names = sorted({name for planner in self.planners for name in planner.names}) if where_names else []
        for name in sorted(where_names.difference(names)):
            raise TipcError(f"--where: unknown name {name!r} (text needs quotes){suggest(name, names)}")
        for text in self.selection.where:
            for message in hopeless_comparisons(text, self.planners[0].outline):
                raise TipcError(f"--where: {message}")
        steps = dict.fromkeys(node.name for planner in self.planners for node in planner.nodes)
        for step in self.selection.steps:
            if step not in steps:
                raise TipcError(f"--step: there is no step {step!r} to run{suggest(step, steps)}")
        missing = dict.fromkeys(self.selection.only)
        for planner in self.planners if missing else ():
            with placing_faults(planner):
                for point in planner.points():
                    missing.pop(planner.job_id(*point), None)
        if missing:
            raise TipcError(f"--only: no selected job has the id {listing(missing)}; `tipc plan` lists the ids")


@contextmanager
def placing_faults(planner: Planner) -> Iterator[None]:
    try:
        yield
    except BadValue as error:
        if error.path == ("--where",):
            raise TipcError(f"--where: {error.message}") from None
        raise planner.outline.origin.error(error) from None


def _choose_mode(outline: Outline, mode: str | None) -> str | None:
    if not mode and len(outline.modes) > 1:
        raise outline.origin.error(BadValue(f"name a mode: {listing(outline.modes, 12)}"))
    chosen = mode or next(iter(outline.modes), "")
    if chosen in outline.origin.refused_modes:
        raise MatrixError(outline.origin.refused_modes[chosen])
    return chosen if not mode or mode in outline.modes else None


def _unknown_mode(outlines: Sequence[Outline], mode: str) -> TipcError:
    if not outlines:
        return TipcError("there is no matrix to plan")
    modes = dict.fromkeys(name for outline in outlines for name in outline.modes)
    no_modes = "; these matrices have no modes" if len(outlines) > 1 else "; this matrix has no modes"
    message = f"unknown mode {mode!r}{suggest(mode, modes) or no_modes}"
    return MatrixError(outlines[0].origin.fault_at(("modes",), message)) if len(outlines) == 1 else TipcError(message)
