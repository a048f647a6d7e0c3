"""Declares the arguments that name matrices and select jobs, and loads the suite that they describe."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import dropwhile
from typing import Any, Self

import click
from click.shell_completion import CompletionItem

from tipc.cli.messages import note, say
from tipc.cli.options import OptionPath, combined
from tipc.errors import MatrixError, TipcError, count, listing
from tipc.loading import SUFFIXES, Loaded, LoadOptions, check_overrides, load_all, passing_over
from tipc.matrix.overrides import override, settable_names
from tipc.matrix.spec import MatrixSpec
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.store.settings import Settings, settings_in, values_of

_MOST_WARNINGS = 3


def _complete_argument(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[CompletionItem]:
    files = [word for word in ctx.params.get("arguments") or () if os.path.isfile(word)]
    matrices = load_all(files[:1], LoadOptions(may_record=False)).matrices
    modes = [mode for _, matrix in matrices for mode in matrix.modes if mode.startswith(incomplete)]
    return [CompletionItem(mode) for mode in modes] or [CompletionItem(incomplete, type="file")]


def _complete_dialect(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    from tipc.legacy.detect import all_dialects

    return [name for name in all_dialects() if name.startswith(incomplete)]


dialect_option = click.option(
    "--dialect",
    metavar="NAME",
    shell_complete=_complete_dialect,
    help="The Paddle project that a legacy config is for, such as paddleocr. Default: detect it.",
)
driver_option = click.option(
    "--driver",
    metavar="SCRIPT",
    type=OptionPath(),
    help="Learn each legacy config's commands by running this bash script in a sandbox.",
)
edit_option = click.option(
    "--edit",
    "edits",
    multiple=True,
    metavar="KEY:VALUE",
    help="Override a line of a legacy config without changing the file. KEY may be a line number.",
)
append_option = click.option(
    "--append", "appends", multiple=True, metavar="STEP=WORDS", help="Add arguments to this step's commands."
)
_PATHS = click.argument(
    "arguments", nargs=-1, required=True, metavar="PATH... [MODE [GPU_ID]]", shell_complete=_complete_argument
)
matrix_options = combined(
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="NAME=VALUE",
        help="Override a var or an axis. Repeat the option to give an axis several values.",
    ),
    click.option("--python", metavar="EXE", help="The same as --set python=EXE."),
    click.option("--where", multiple=True, metavar="EXPR", help="Select jobs by axis values, as in 'batch > 8'."),
    click.option("--step", "steps", multiple=True, metavar="NAME", help="Select this step's jobs."),
    click.option("--only", multiple=True, metavar="ID", help="Select jobs by id, or by a glob."),
    click.option("--since", metavar="REF", help="Select the jobs affected by changes since you branched from REF."),
    click.option("--shard", metavar="K/N", help="Split the jobs into N shards, and select the Kth."),
    click.option(
        "--lengths", metavar="FILE", type=OptionPath(), help="Balance the shards by the times in this JSON report."
    ),
    click.option("--pairwise", is_flag=True, help="Keep just enough combinations to cover every pair of values."),
    edit_option,
    append_option,
    dialect_option,
    driver_option,
    click.option("--cpu", is_flag=True, help="Run legacy configs on the CPU only."),
    click.option("--prepare", is_flag=True, help="Run test_tipc/prepare.sh before each legacy config."),
    click.option("--skip-broken", is_flag=True, help="Leave out files that have errors. Every report names them."),
    click.option(
        "--inputs", multiple=True, metavar="GLOB", help="The files that jobs depend on. Default: the whole project."
    ),
    click.option("--ignore-env", multiple=True, metavar="GLOB", help="Reuse results even if these variables differ."),
)
input_options = combined(_PATHS, matrix_options)


@dataclass(frozen=True)
class Inputs:
    """Holds the command-line arguments that say which matrices to load, how to change them and which jobs to take."""

    arguments: Sequence[str]
    assignments: Sequence[str]
    python: str | None
    where: Sequence[str]
    steps: Sequence[str]
    only: Sequence[str]
    shard: str | None
    lengths: str | None
    pairwise: bool
    edits: Sequence[str]
    appends: Sequence[str]
    dialect: str | None
    driver: str | None
    cpu: bool
    prepare: bool
    skip_broken: bool
    since: str | None
    inputs: Sequence[str]
    ignore_env: Sequence[str]

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        return cls(**{item.name: options.pop(item.name) for item in fields(cls)})

    @cached_property
    def settings(self) -> Settings:
        for_reuse = [f"--inputs={text}" for text in self.inputs] + [f"--ignore-env={text}" for text in self.ignore_env]
        return settings_in(self._setting_words() + for_reuse)

    def with_settings(self, settings: Settings) -> Self:
        if settings == self.settings:
            return self
        return replace(
            self,
            assignments=values_of(settings, "--set"),
            python=None,
            edits=values_of(settings, "--edit"),
            appends=values_of(settings, "--append"),
            dialect=next(iter(values_of(settings, "--dialect")), None),
            driver=next(iter(values_of(settings, "--driver")), None),
            cpu="--cpu" in settings,
            prepare="--prepare" in settings,
            inputs=values_of(settings, "--inputs"),
            ignore_env=values_of(settings, "--ignore-env"),
        )

    @property
    def selection(self) -> Selection:
        return Selection.of(self.where, self.steps, self.only, self._shard(), self.pairwise, self.lengths, self.since)

    @cached_property
    def whole(self) -> Suite:
        """Loads the suite with all its jobs, ignoring selectors such as `--where`. Prints no notes."""
        loaded, mode, gpu_id = self._loaded
        matrices = [matrix for _, matrix in loaded.matrices if mode not in matrix.origin.refused_modes]
        if not matrices or (loaded.errors and not self.skip_broken):
            return self.suite()  # This raises the error that says what is wrong.
        if gpu_id and not self.cpu and any(matrix.origin.file not in loaded.recorded for matrix in matrices):
            matrices = [override(matrix, {"gpu_id": [gpu_id]}) for matrix in matrices]
        return Suite(matrices, mode, Selection())

    def settable_names(self) -> set[str]:
        return {name for planner in self.whole.planners for name in settable_names(planner.spec)}

    def suite(self, quiet: bool = False) -> Suite:
        selection = self.selection
        loaded, mode, gpu_id = self._loaded
        if loaded.errors and not self.skip_broken:
            raise MatrixError(*(fault for error in loaded.errors for fault in error.faults))
        matrices = []
        for found, matrix in loaded.matrices:
            if self.skip_broken and (refusal := matrix.origin.refused_modes.get(mode or "")):
                loaded.broken[found.path] = MatrixError(refusal)
            else:
                matrices.append(matrix)
        for error in loaded.errors:
            note(f"passed over {error}")
        if not matrices:
            raise TipcError("; ".join([f"no matrix to run in {listing(self.arguments)}", *loaded.notes()]))
        check_overrides(matrices, self._overrides())
        if (self.cpu or self.prepare) and all(found.path.lower().endswith(".toml") for found, _ in loaded.matrices):
            raise TipcError("--cpu and --prepare are for legacy configs; for TOML, see --set and `tipc convert --cpu`")
        for text in [] if quiet else loaded.notes():
            note(text)
        if any(matrix.origin.file not in loaded.recorded for matrix in matrices):  # Recordings already use the GPU_ID.
            matrices = _with_gpu_id(matrices, gpu_id, self.cpu)
        suite = Suite(matrices, mode, selection)
        suite.left_out |= loaded.left_out()
        if not quiet:
            if suite.without_mode:
                note(passing_over(suite.without_mode, f"no mode {mode}"))
            _show_warnings(suite)
        return suite

    def rerun(self, run_options: Sequence[str]) -> str:
        """Returns the `tipc run` command that was typed, without selectors such as `--where`.

        A report adds `--only ID` to it, to show how to rerun one failed job.
        """
        skip_broken = ["--skip-broken"] if self.skip_broken else []
        return shlex.join(["tipc", "run", *self.arguments, *self._setting_words(), *skip_broken, *run_options])

    def _setting_words(self) -> list[str]:
        words = [word for text in self.assignments for word in ("--set", text)]
        words += ["--python", self.python] if self.python is not None else []
        words += [f"--edit={text}" for text in self.edits] + [f"--append={text}" for text in self.appends]
        words += ["--dialect", self.dialect] if self.dialect else []
        words += ["--driver", self.driver] if self.driver else []
        return words + [flag for flag, given in (("--cpu", self.cpu), ("--prepare", self.prepare)) if given]

    def _shard(self) -> tuple[int, int] | None:
        if self.shard is None:
            return None
        if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", self.shard)):
            raise TipcError(f"--shard: {self.shard!r} is not K/N, as in 2/4")
        return int(match[1]), int(match[2])

    def _overrides(self) -> dict[str, list[str]]:
        overrides: dict[str, list[str]] = {}
        for text in [*self.assignments, *([] if self.python is None else [f"python={self.python}"])]:
            name, equals, value = text.partition("=")
            if not equals:
                raise TipcError(f"--set: {text!r} is not NAME=VALUE")
            overrides.setdefault(name.strip(), []).append(value)
        return overrides

    @cached_property
    def _loaded(self) -> tuple[Loaded, str | None, str | None]:
        """Splits the arguments `PATH... [MODE [GPU_ID]]`, and returns the loaded files, the mode and the GPU_ID."""
        options = LoadOptions(
            self.dialect,
            self.cpu,
            self.prepare,
            self._overrides(),
            self.driver,
            self.edits,
            self.appends,
            skip_broken=self.skip_broken,
        )
        paths, rest = list(self.arguments), list[str]()
        while len(paths) > 1 and len(rest) < 2 and _is_bare_word(paths[-1]):
            rest.insert(0, paths.pop())
        # A driver is recorded for one mode, so that has to be known before the files are read.
        mode, gpu_id, *_ = [*dropwhile(lambda word: os.path.exists(word) and not _is_usual_mode(word), rest), "", None]
        options = options._replace(mode=mode, gpu_id=gpu_id if mode else None)
        # More paths may follow, and an --edit or --append may apply only to those.
        may_be_more = bool(rest) and os.path.exists(rest[0])
        loaded = load_all(paths, options._replace(edits=(), appends=()) if may_be_more else options, prefer_toml=True)
        modes = {mode for _, matrix in loaded.matrices for mode in matrix.modes}
        more = []
        while rest and rest[0] not in modes and os.path.exists(rest[0]):
            more.append(rest.pop(0))
        if more or (may_be_more and (options.edits or options.appends)):
            loaded = load_all(paths + more, options, prefer_toml=True)
        return loaded, next(iter(rest), None), next(iter(rest[1:]), None)


def note_what_has_no_jobs(suite: Suite) -> None:
    selection = suite.selection
    if selection.filters or selection.shard:
        return
    if suite.without_jobs:
        note(f"no jobs in {count(len(suite.without_jobs), 'file')}: {listing(suite.without_jobs, 3)}")
    if suite.thinned_away:
        note(f"with --pairwise, no job is left for {listing(suite.thinned_away)}; run it with --step")


def _is_usual_mode(word: str) -> bool:
    from tipc.legacy.chains import is_mode

    return is_mode(word)


def _is_bare_word(word: str) -> bool:
    return "/" not in word and not word.endswith(SUFFIXES)


def _with_gpu_id(matrices: list[MatrixSpec], gpu_id: str | None, cpu: bool) -> list[MatrixSpec]:
    if not gpu_id or cpu:
        return matrices
    if not re.fullmatch(r"-1|[0-9]+(,[0-9]+)*", gpu_id):
        raise TipcError(f"{gpu_id!r} is neither a file nor a GPU_ID; the order is PATH... MODE GPU_ID")
    if not any("gpu_id" in settable_names(matrix) for matrix in matrices):
        note("GPU_ID has no effect, since no file has a `gpu_id`; --gpus chooses the cards")
    return [override(matrix, {"gpu_id": [gpu_id]}) for matrix in matrices]


def _show_warnings(suite: Suite) -> None:
    found = dict.fromkeys(
        fault
        for planner in suite.planners
        for fault in planner.spec.origin.warnings
        if not fault.modes or planner.namespace.mode in fault.modes
    )
    warnings = sorted(found, key=lambda fault: fault.line is not None)  # Those about a whole file come first.
    shown = warnings if len(warnings) <= _MOST_WARNINGS else warnings[: _MOST_WARNINGS - 1]
    for fault in shown:
        say(str(fault))
    if len(warnings) > len(shown):
        note(f"{len(warnings) - len(shown):,} more warnings; `tipc check` lists them")
