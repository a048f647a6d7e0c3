"""`Matrix` and `Step`: the TOML format's tables as Python objects, key for key."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from tipc.matrix.origin import Origin
from tipc.matrix.outline import Outline
from tipc.matrix.validate import validate
from tipc.matrix.values import Scalar

if TYPE_CHECKING:
    from tipc.plan.job import Job

Table = Mapping[str, Any]
Command = str | Sequence[str | Table]


@dataclass(frozen=True)
class Step:
    """One command, run once per combination of its axes."""

    run: Command
    _: KW_ONLY
    over: Sequence[str] | None = None
    needs: Sequence[str] | None = None
    after: Sequence[str] | None = None
    when: str | None = None
    modes: Sequence[str] | None = None
    gpus: str | int | Table | None = None
    cwd: str | Table | None = None
    env: Table | None = None
    log: str | Table | None = None
    timeout: float | str | Table | None = None
    retries: int | str | Table | None = None
    lock: Scalar | Table | None = None
    metrics: Mapping[str, Table] | None = None
    fail_on: str | Sequence[str] | None = None
    creates: str | Sequence[str] | Table | None = None
    skip_if: Command | None = None
    show: str | Table | None = None
    allow_failure: bool = False
    always: bool = False


@dataclass(frozen=True)
class Matrix:
    """Axes, and the steps that run over them. Building one checks it, and raises `MatrixError`."""

    name: str = "matrix"
    _: KW_ONLY
    modes: Sequence[str] = ()
    exclude: Sequence[str] = ()
    require: Sequence[Table] = ()
    serial: bool = False
    lock: Scalar | Table | None = None
    status_log: str | Table | None = None
    status_line: str | None = None
    vars: Table = field(default_factory=dict)
    axes: Mapping[str, Sequence[Scalar | Table] | Table] = field(default_factory=dict)
    env: Table = field(default_factory=dict)
    steps: Mapping[str, Step]
    _outline: Outline = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        values = ((key, _plain(getattr(self, key))) for key in _MATRIX_KEYS)
        table = {key: value for key, value in values if key == "steps" or _is_set(value)}
        object.__setattr__(self, "_outline", validate(table, Origin()))

    def plan(
        self,
        mode: str | None = None,
        *,
        where: str | Sequence[str] = (),
        steps: str | Sequence[str] = (),
        only: str | Sequence[str] = (),
        shard: tuple[int, int] | None = None,
        pairwise: bool = False,
    ) -> Iterator["Job"]:
        """The jobs in the order that nested loops would run them, made one at a time. Nothing is started."""
        from tipc.plan.selection import Selection
        from tipc.plan.suite import Suite

        return Suite([self], mode, Selection.of(where, steps, only, shard, pairwise)).jobs()


def from_table(table: dict[str, Any], origin: Origin, *, trusted: bool = False) -> Matrix:
    """A table is `trusted` if tipc made it itself. Checking hundreds of those would slow a suite's plan by a fifth."""
    if trusted:
        outline = Outline(table, origin)
        outline.link_steps()
    else:
        outline = validate(table, origin)
    # The constructor would copy the table and check it again.
    matrix = Matrix.__new__(Matrix)
    steps = {name: Step(**step) for name, step in table["steps"].items()}
    vars(matrix).update({"vars": {}, "axes": {}, "env": {}, **table, "steps": steps, "_outline": outline})
    return matrix


def outline_of(matrix: Matrix) -> Outline:
    return matrix._outline


_MATRIX_KEYS = [item.name for item in fields(Matrix) if not item.name.startswith("_")]


def _is_set(value: object) -> bool:
    return value is not None and value is not False and value not in ([], {})


def _plain(value: Any) -> Any:
    """A copy made of the dicts, lists and scalars that TOML would give."""
    if isinstance(value, str | int | float) or value is None:
        return value
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Step):
        return {key: _plain(item) for key, item in vars(value).items() if item is not None and item is not False}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
