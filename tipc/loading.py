"""From paths to matrices: one file of either format, or folders of them."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tipc.errors import Fault, MatrixError, NoJobs, TipcError, closest, count, listing, suggest
from tipc.matrix.overrides import Overrides, override, settable_names
from tipc.matrix.spec import MatrixSpec

MAX_FILE_BYTES = 10_000_000
SUFFIXES = (".txt", ".toml")
_MATRIX_TABLE = re.compile(r"^[ \t]*(\[[ \t]*(steps[ \t]*[].]|axes[ \t]*])|steps(\.|[ \t]*=[ \t]*\{))", re.MULTILINE)


class LoadOptions(NamedTuple):
    """The options that decide what a file is read as."""

    dialect: str | None = None
    cpu: bool = False
    prepare: bool = False
    overrides: Overrides = {}  # noqa: RUF012


class Found(NamedTuple):
    path: str
    folder: str | None = None  # the folder that was named, where the file itself was not


@dataclass
class Loaded:
    matrices: list[tuple[Found, MatrixSpec]] = field(default_factory=list)
    errors: list[MatrixError] = field(default_factory=list)
    passed_over: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # paths, by reason

    def notes(self) -> list[str]:
        return [passing_over(paths, reason) for reason, paths in self.passed_over.items()]


def passing_over(paths: Sequence[str], reason: str) -> str:
    return f"passed over {count(len(paths), 'file')} ({reason}): {listing(paths, 2)}"


def load_file(path: str | os.PathLike[str], options: LoadOptions) -> MatrixSpec:
    matrix = _parse(os.fspath(path), options)
    try:
        check_overrides([matrix], options.overrides)
    except TipcError as error:
        raise MatrixError(Fault(os.fspath(path), None, str(error))) from None
    return override(matrix, options.overrides)


def load_all(paths: Sequence[str], options: LoadOptions, *, prefer_toml: bool = False) -> Loaded:
    """Reads on past faults. With `prefer_toml`, a folder's `x.txt` yields to the `x.toml` that it was converted to."""
    loaded = Loaded()
    files: dict[str, Found] = {}
    for found in (found for path in paths for found in _files(path)):
        files.setdefault(os.path.abspath(found.path), found)
    for absolute, found in files.items():
        reason = _why_unrelated(found.path) if found.folder else None
        if found.folder and prefer_toml and absolute.endswith(".txt") and f"{absolute[:-4]}.toml" in files:
            reason = reason or "converted to TOML"
        if reason:
            loaded.passed_over[reason].append(found.path)
            continue
        try:
            loaded.matrices.append((found, override(_parse(found.path, options), options.overrides)))
        except MatrixError as error:
            if isinstance(error, NoJobs) and len(files) > 1:
                loaded.passed_over["no jobs"].append(found.path)
            else:
                loaded.errors.append(error)
    return loaded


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
            _read(path)


def _files(path: str) -> Iterator[Found]:
    if not os.path.isdir(path):
        yield Found(path)
        return
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.endswith(SUFFIXES) and not name.startswith(".") and os.path.isfile(os.path.join(folder, name)):
                yield Found(os.path.normpath(os.path.join(folder, name)), path)


def _why_unrelated(path: str) -> str | None:
    """Judges a file that was found in a folder by its first bytes, since a list of labels can be huge."""
    from tipc.legacy.chains import other_chain

    is_toml = path.endswith(".toml")
    try:
        with open(path, "rb") as file:
            start = file.read(MAX_FILE_BYTES if is_toml else 8192)
    except OSError:
        return None  # reading it properly will say why
    # Dropping NULs lets a config that was saved as UTF-16 be reported, and not passed over.
    text = start.replace(b"\0", b"").decode("ascii", errors="ignore")
    if is_toml:
        return None if _MATRIX_TABLE.search(text) else "not a matrix"
    return other_chain(text)


def _parse(path: str, options: LoadOptions) -> MatrixSpec:
    text = _read(path)
    if path.lower().endswith(".toml"):
        from tipc.matrix.toml_reader import read_toml

        return read_toml(text, path)
    from tipc.legacy import read_legacy

    return read_legacy(text, path, *options)


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1) if os.fstat(file.fileno()).st_size <= MAX_FILE_BYTES else None
    except OSError as error:
        raise MatrixError(Fault(path, None, f"cannot read it: {error.strerror}{_similar_file(path)}")) from None
    if data is None or len(data) > MAX_FILE_BYTES:
        raise MatrixError(Fault(path, None, "a matrix file may hold 10 MB, and this is larger; split it"))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        problem = "this is UTF-16" if is_utf16 else f"the byte 0x{error.object[error.start]:02x} is not UTF-8"
        line = error.object.count(b"\n", 0, error.start) + 1
        raise MatrixError(Fault(path, line, f"{problem}; save the file as UTF-8")) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise MatrixError(Fault(path, line, "a NUL byte, as in UTF-16 or a binary file; save the file as UTF-8"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _similar_file(path: str) -> str:
    folder, name = os.path.split(path)
    match = closest(name, os.listdir(folder or ".")) if os.access(f"{folder or '.'}/", os.R_OK) else None
    return f"; did you mean {os.path.join(folder, match)!r}?" if match and match != name else ""
