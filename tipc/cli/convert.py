"""Implements `tipc convert`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from tipc.cli.inputs import append_option, dialect_option, driver_option, edit_option
from tipc.cli.messages import note, say
from tipc.cli.options import OptionPath
from tipc.errors import Fault, MatrixError, TipcError, count, listing
from tipc.loading import Found, LoadOptions, load_all, require_existing
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.toml_writer import to_toml


@click.command("convert")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
@click.option(
    "-o", "--output", metavar="FILE_OR_DIR", type=OptionPath(), help="Where to write. Default: standard output."
)
@dialect_option
@driver_option
@edit_option
@append_option
@click.option("--cpu", is_flag=True, help="Write a matrix that uses only the CPU.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
def command(paths: tuple[str, ...], output: str | None, force: bool, **options: Any) -> None:
    """Convert Paddle's TIPC configs to TOML matrices. The commands stay the same.

    \b
    Examples:
      tipc convert config.txt -o config.toml
      tipc convert test_tipc/configs -o matrices/
    """
    require_existing(paths)
    output = None if output == "-" else output
    is_single = len(paths) == 1 and not os.path.isdir(paths[0])
    if output is None and not is_single:
        raise TipcError("several files need a folder to go to; add -o DIR")
    loaded = load_all(paths, LoadOptions(**options))
    texts: dict[Found, str] = {}
    for found, matrix in loaded.matrices:
        if found.is_toml and found.folder:
            loaded.passed_over["TOML already"].append(found.path)
        elif faults := _obstacles(found, matrix):
            loaded.broken[found.path] = MatrixError(*faults)
        else:
            texts[found] = to_toml(matrix)
    if loaded.errors and not texts:
        raise MatrixError(*(fault for error in loaded.errors for fault in error.faults))
    if not texts:
        raise TipcError("; ".join([f"no legacy config in {listing(paths)}", *loaded.notes()]))
    # Warnings about a driver script are printed, since the TOML does not show them.
    about_drivers = (
        each for _, matrix in loaded.matrices for each in matrix.origin.warnings if each.file != matrix.origin.file
    )
    for warning in dict.fromkeys(map(str, about_drivers)):
        say(warning)
    if output is None:
        sys.stdout.buffer.write("".join(texts.values()).encode())
        return
    into_folder = not is_single or os.path.isdir(output) or output.endswith("/")
    _write({found: _target(found, output) if into_folder else Path(output) for found in texts}, texts, force)
    for text in loaded.notes():
        note(text)
    for error in loaded.errors:
        say(str(error))
    say(f"wrote {count(len(texts), 'file')} to {output}")
    if loaded.errors:
        raise TipcError(f"{count(len(loaded.errors), 'file')} could not be converted")


def _obstacles(found: Found, matrix: MatrixSpec) -> list[Fault]:
    if found.is_toml:
        return [Fault(found.path, None, "this is TOML already")]
    refused = matrix.origin.refused_modes
    return list(dict.fromkeys(refused[mode] for mode in matrix.modes if mode in refused))


def _target(found: Found, output: str) -> Path:
    relative = os.path.relpath(found.path, found.folder) if found.folder else os.path.basename(found.path)
    return Path(output, relative).with_suffix(".toml")


def _write(targets: dict[Found, Path], texts: dict[Found, str], force: bool) -> None:
    """Writes the converted files. All their paths are checked first, so that a refusal leaves no file behind."""
    sources: dict[Path, Found] = {}
    for found, target in targets.items():
        if (other := sources.setdefault(target, found)) != found:
            raise TipcError(f"{other.path} and {found.path} would both become {target}; name their common folder")
        if target.exists() and target.samefile(found.path):
            raise TipcError(f"{target} is the config itself; choose another -o")
        if os.path.lexists(target) and not force:
            raise TipcError(f"{target} exists; add --force to replace it")
    for found, target in targets.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(texts[found], encoding="utf-8")
        except OSError as error:
            raise TipcError(f"cannot write {target}: {error.strerror}") from None
