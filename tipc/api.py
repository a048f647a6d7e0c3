"""Provides the library: `Matrix`, `load`, `run`, `ab` and `bisect`."""

import os
import signal
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tipc.matrix.keys import MATRIX, MatrixKeys
from tipc.matrix.mistakes.search import checked
from tipc.matrix.origin import Origin
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.validate import validate
from tipc.model.job import Job
from tipc.model.results import Results
from tipc.model.rules import Step
from tipc.model.values import Scalar
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite

if TYPE_CHECKING:
    from tipc.commits.ab import AbResults
    from tipc.model.bisection import Bisection


@dataclass(frozen=True)
class Matrix(MatrixKeys):
    """A matrix holds axes and the steps that run over them. Building one checks it, and may raise `MatrixError`."""

    _spec: MatrixSpec = field(init=False, repr=False, compare=False)
    _setting_words: Sequence[str] = field(default=(), init=False, repr=False, compare=False)  # `load` sets these.

    def __post_init__(self) -> None:
        values = ((key, _plain(getattr(self, key))) for key in MATRIX.keys)
        table = {key: value for key, value in values if key == "steps" or _is_set(value)}
        object.__setattr__(self, "_spec", checked(validate(table, Origin())))

    def plan(
        self,
        mode: str | None = None,
        *,
        where: str | Sequence[str] = (),
        steps: str | Sequence[str] = (),
        only: str | Sequence[str] = (),
        shard: tuple[int, int] | None = None,
        pairwise: bool = False,
        since: str | None = None,
    ) -> Iterator[Job]:
        """Yields the jobs one at a time, in the order that nested loops would run them. Nothing is started."""
        from tipc.session.since import select_since

        selection = Selection.of(where, steps, only, shard, pairwise, since=since)
        suite = select_since(Suite([self._spec], mode, selection), ())
        return suite.jobs() if suite else iter(())


def load(
    path: str | PathLike[str],
    *,
    dialect: str | None = None,
    cpu: bool = False,
    prepare: bool = False,
    set: Mapping[str, Scalar | Sequence[Scalar]] | None = None,
    driver: str | PathLike[str] | None = None,
    mode: str | None = None,
    edit: str | Sequence[str] | Mapping[str | int, Scalar] = (),
    append: str | Sequence[str] | Mapping[str, str] = (),
) -> Matrix:
    """Reads a TOML matrix or a legacy config, and raises `MatrixError` if it has mistakes.

    The keyword arguments match the command line's options. For some legacy configs, tipc learns the commands by running
    their bash script in a sandbox. It runs the script once per mode, so pass `mode` if you need only one.
    """
    from tipc.loading import LoadOptions, load_file

    overrides = {
        name: [str(item) for item in (value if isinstance(value, list | tuple | range) else [value])]
        for name, value in (set or {}).items()
    }
    script = None if driver is None else os.fspath(driver)
    options = LoadOptions(dialect, cpu, prepare, overrides, script, _pairs(edit, ":"), _pairs(append, "="), mode)
    spec = load_file(path, options)
    # The constructor would check the table again, and lose the file and lines that it came from.
    matrix = Matrix.__new__(Matrix)
    steps = {name: Step(**step) for name, step in spec.steps.items()}
    vars(matrix).update({"vars": {}, "axes": {}, "env": {}, **spec.table, "steps": steps, "_spec": spec})
    words = [f"--set={name}={value}" for name, values in overrides.items() for value in values]
    words += [f"--edit={text}" for text in options.edits] + [f"--append={text}" for text in options.appends]
    named = {f"--dialect={dialect}": dialect, f"--driver={script}": script, "--cpu": cpu, "--prepare": prepare}
    vars(matrix)["_setting_words"] = words + [word for word, given in named.items() if given]
    return matrix


def run(
    matrix: Matrix | Sequence[Matrix],
    mode: str | None = None,
    *,
    jobs: int | None = None,
    gpus: str | Sequence[int | str] | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool | str | PathLike[str] = False,
    changed: bool = False,
    inputs: str | Sequence[str] = (),
    ignore_env: str | Sequence[str] = (),
    timeout: float | None = None,
    retries: int | None = None,
    fail_fast: bool = False,
    grace: float | None = None,
    executor: str = "local",
    executor_options: Sequence[str] = (),
    gpu_memory: str | None = None,
    card_memory: str | None = None,
    preload: str | Sequence[str] = (),
    accelerator: str | None = None,
    where: str | Sequence[str] = (),
    steps: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    shard: tuple[int, int] | None = None,
    pairwise: bool = False,
    since: str | None = None,
    update_golden: bool = False,
) -> Results:
    """Runs the jobs as `tipc run` does, but prints nothing, and returns their results.

    A failed job raises nothing, but bad input raises `TipcError`. Ctrl-C, SIGTERM and SIGHUP first end the jobs, and
    then have their usual effect on the calling program. If the history cannot be written, you get a `RuntimeWarning`.
    """
    from tipc.execute.options import DEFAULT_GRACE, Options
    from tipc.session.resuming import choose_folder
    from tipc.session.run import run_suite
    from tipc.session.settings import without_secrets
    from tipc.session.since import select_since
    from tipc.store.settings import settings_in

    matrices = [matrix] if isinstance(matrix, Matrix) else matrix
    inputs, ignore_env = _several(inputs), _several(ignore_env)
    whole = Suite(_specs(matrices), mode, Selection.of(where, steps, only, shard, pairwise, since=since))
    if (suite := select_since(whole, inputs)) is None:
        return Results(folder=Path(), jobs=[], total=0, mode=whole.mode, partial=True)
    words = [word for each in matrices for word in each._setting_words]
    words += [f"--inputs={text}" for text in inputs] + [f"--ignore-env={text}" for text in ignore_env]
    options = Options(
        jobs=jobs,
        gpus=gpus,
        out=out,
        resume=resume,
        changed=changed,
        inputs=inputs,
        ignore_env=ignore_env,
        settings=without_secrets(suite, settings_in(dict.fromkeys(words))),
        timeout=timeout,
        retries=retries,
        fail_fast=fail_fast,
        grace=DEFAULT_GRACE if grace is None else grace,
        executor=executor,
        executor_options=executor_options,
        preload=_several(preload),
        accelerator=accelerator,
        gpu_memory=gpu_memory,
        card_memory=card_memory,
        update_golden=update_golden,
    )
    outcome = run_suite(suite, options, choose_folder(suite, options))
    if outcome.history_problem:
        warnings.warn(outcome.history_problem, RuntimeWarning, stacklevel=2)
    if outcome.signal:
        signal.raise_signal(outcome.signal)
    return outcome.results


def ab(
    ref: str,
    matrix: Matrix | Sequence[Matrix],
    mode: str | None = None,
    *,
    rounds: int | None = None,
    tolerance: str | Sequence[str] = (),
    link: str | Sequence[str] = (),
    jobs: int | None = None,
    gpus: str | Sequence[int | str] | None = None,
    gpu_memory: str | None = None,
    card_memory: str | None = None,
    accelerator: str | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    preload: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    steps: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    shard: tuple[int, int] | None = None,
    pairwise: bool = False,
    since: str | None = None,
) -> "AbResults":
    """Compares the working tree with a commit as `tipc ab` does, but prints nothing. Bad input raises `TipcError`."""
    from tipc.analysis.verdicts.tolerance import Tolerances
    from tipc.commits.ab import compare_with
    from tipc.commits.side import DEFAULT_ROUNDS
    from tipc.execute.options import Options
    from tipc.session.since import select_since

    selection = Selection.of(where, steps, only, shard, pairwise, since=since)
    suite = select_since(Suite(_specs(matrix), mode, selection), ())
    cards: dict[str, Any] = {"gpu_memory": gpu_memory, "card_memory": card_memory, "accelerator": accelerator}
    options = Options(jobs=jobs, gpus=gpus, timeout=timeout, retries=retries, preload=_several(preload), **cards)
    most, tolerances = DEFAULT_ROUNDS if rounds is None else rounds, Tolerances(_several(tolerance))
    with _passing_signals_on():
        return compare_with(ref, suite, options, tolerances=tolerances, rounds=most, links=_several(link), notify=_drop)


def bisect(
    job_id: str,
    matrix: Matrix | Sequence[Matrix],
    mode: str | None = None,
    *,
    metric: str | None = None,
    good: str | None = None,
    bad: str | None = None,
    rounds: int | None = None,
    link: str | Sequence[str] = (),
    gpus: str | Sequence[int | str] | None = None,
    gpu_memory: str | None = None,
    card_memory: str | None = None,
    accelerator: str | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    preload: str | Sequence[str] = (),
) -> "Bisection":
    """Finds the first bad commit as `tipc bisect` does, but prints nothing. Bad input raises `TipcError`."""
    from tipc.commits import bisection
    from tipc.commits.ends import choose_ends
    from tipc.commits.side import DEFAULT_ROUNDS
    from tipc.execute.options import Options

    suite = Suite(_specs(matrix), mode, Selection())
    good, bad = choose_ends(job_id, suite.mode, metric, good, bad)
    cards: dict[str, Any] = {"gpu_memory": gpu_memory, "card_memory": card_memory, "accelerator": accelerator}
    options = Options(gpus=gpus, timeout=timeout, retries=retries, preload=_several(preload), **cards)
    most, links = DEFAULT_ROUNDS if rounds is None else rounds, _several(link)
    with _passing_signals_on():
        return bisection.bisect(
            job_id, suite, options, good=good, bad=bad, metric=metric, rounds=most, links=links, notify=_drop
        )


@contextmanager
def _passing_signals_on() -> Iterator[None]:
    """Lets the calling program see a Ctrl-C or SIGTERM that stopped `ab` or `bisect`, once tipc has cleaned up."""
    from tipc.session.trial import Interrupted

    try:
        yield
    except Interrupted as interruption:
        signal.raise_signal(interruption.signal)
        raise


def _drop(progress: str) -> None:
    """Discards a progress message, since the library prints nothing."""


def _specs(matrix: Matrix | Sequence[Matrix]) -> list[MatrixSpec]:
    return [each._spec for each in ([matrix] if isinstance(matrix, Matrix) else matrix)]


def _several(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _pairs(given: str | Sequence[str] | Mapping[Any, Any], separator: str) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{key}{separator}{value}" for key, value in given.items()]
    return list(_several(given))


def _is_set(value: object) -> bool:
    return value is not None and value is not False and value not in ([], {})


def _plain(value: Any) -> Any:
    """Returns a deep copy of a value from Python code, using only the dicts, lists and scalars of parsed TOML."""
    if isinstance(value, str | int | float) or value is None:
        return value
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Step):
        return {key: _plain(item) for key, item in vars(value).items() if item is not None and item is not False}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
