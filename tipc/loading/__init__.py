"""Loads matrices from paths, each of which is a TOML file, a legacy config or a folder of them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tipc.errors import Fault, MatrixError, NoJobs, TipcError, count, listing, suggest
from tipc.loading.changes import Changes
from tipc.loading.options import LoadOptions
from tipc.loading.search import SUFFIXES, UNRELATED, Found, search
from tipc.matrix.files import read_text
from tipc.matrix.overrides import Overrides, settable_names
from tipc.matrix.spec import MatrixSpec

__all__ = ["SUFFIXES", "Found", "LoadOptions", "Loaded", "check_overrides", "load_all", "load_file", "passing_over"]


@dataclass
class Loaded:
    matrices: list[tuple[Found, MatrixSpec]] = field(default_factory=list)
    broken: dict[str, MatrixError] = field(default_factory=dict)  # The keys are paths.
    passed_over: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    recorded: set[str] = field(default_factory=set)  # These configs were read by recording their driver.

    @property
    def errors(self) -> list[MatrixError]:
        return list(self.broken.values())

    def left_out(self) -> dict[str, str]:
        """Returns the reason for each matrix that is broken or was skipped, by path."""
        reasons = {path: f"broken: {error}" for path, error in self.broken.items()}
        reasons |= {path: reason for reason, paths in self.passed_over.items() if reason != UNRELATED for path in paths}
        return {os.path.relpath(path): reason for path, reason in reasons.items()}

    def notes(self) -> list[str]:
        return [passing_over(paths, reason) for reason, paths in self.passed_over.items()]


def passing_over(paths: Sequence[str], reason: str) -> str:
    return f"passed over {count(len(paths), 'file')} ({reason}): {listing(paths, 2)}"


def load_file(path: str | os.PathLike[str], options: LoadOptions) -> MatrixSpec:
    loaded = Loaded()
    try:
        _load([Found(os.fspath(path))], options, loaded)
        for error in loaded.errors:
            raise error
        check_overrides([loaded.matrices[0][1]], options.overrides)
    except MatrixError:
        raise
    except TipcError as error:
        raise MatrixError(Fault(os.fspath(path), None, str(error))) from None
    return loaded.matrices[0][1]


def load_all(paths: Sequence[str], options: LoadOptions, *, prefer_toml: bool = False) -> Loaded:
    """Loads the matrices in these files and folders. Errors in a file are collected in the result, and not raised.

    With `prefer_toml`, a folder's `x.txt` is skipped if there is an `x.toml` beside it.
    """
    findings = search(paths, options, prefer_toml=prefer_toml and options.driver is None)
    loaded = Loaded(broken=findings.unreadable, passed_over=findings.passed_over)
    _load(findings.files, options, loaded)
    return loaded


def _load(files: Sequence[Found], options: LoadOptions, loaded: Loaded) -> None:
    changes = Changes(options)
    results: dict[Found, MatrixSpec | MatrixError] = {}
    if configs := [found for found in files if not found.is_toml]:
        from tipc.loading.configs import Configs

        reader = Configs(options)
        results |= zip(configs, reader.read_all(configs), strict=True)
        loaded.recorded = reader.recorded
    elif files and (options.edits or options.driver):
        option = "--edit" if options.edits else "--driver"
        raise TipcError(f"{option} is for legacy configs; for TOML, see --set and --append")
    for found in files:
        try:
            if isinstance(matrix := results.get(found) or _read_toml(found.path, options.overrides), MatrixError):
                raise matrix
            loaded.matrices.append((found, changes.apply(matrix, is_recorded=found.path in loaded.recorded)))
        except MatrixError as error:
            if isinstance(error, NoJobs) and len(files) + sum(map(len, loaded.passed_over.values())) > 1:
                loaded.passed_over["no jobs"].append(found.path)
            else:
                loaded.broken[found.path] = error
    if loaded.matrices and (options.skip_broken or not loaded.broken):
        changes.require_all_used()


def _read_toml(path: str, overrides: Overrides) -> MatrixSpec:
    from tipc.matrix.toml_reader import read_toml

    return read_toml(read_text(path), path, overrides)


def check_overrides(matrices: Sequence[MatrixSpec], overrides: Overrides) -> None:
    known = dict.fromkeys(name for matrix in matrices if overrides for name in settable_names(matrix))
    for name, texts in overrides.items():
        if name not in known:
            has_rows = any(name in matrix.axes for matrix in matrices)
            advice = "; it has rows, so set one of its columns" if has_rows else suggest(name, known)
            raise TipcError(f"--set: no var or axis is called {name!r}{advice}")
        if not texts:
            raise TipcError(f"--set: {name!r} needs a value")


def require_existing(paths: Sequence[str]) -> None:
    for path in paths:
        if not os.path.exists(path):
            read_text(path)
