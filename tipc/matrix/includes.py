"""Finds and reads the files that a TOML matrix names in `include`."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tipc.errors import Fault, MatrixError
from tipc.matrix.files import MAX_FILE_BYTES, read_text
from tipc.matrix.schema import INCLUDE, shape_problems
from tipc.matrix.toml_document import Document, parse_document
from tipc.matrix.toml_source import strings_in_list

MAX_INCLUDE_DEPTH = 20


def with_included(root: Document) -> list[Document]:
    """Returns `root` and every file that it includes, once each. A file comes after the files that it includes."""
    done: dict[str, Document] = {}
    chain: dict[str, str] = {}  # These files are still being read. The keys are real paths.

    def visit(document: Document) -> None:
        chain[os.path.realpath(document.file)] = document.file
        names = document.table.get("include", [])
        for problem in shape_problems(names, INCLUDE):
            raise _error(document, *problem.path, message=problem.message)
        for index, name in enumerate(names):
            if not name or "\0" in name:
                raise _error(document, index, message=f"{name!r} is not a path")
            real = os.path.realpath(path := _locate(name, document.file))
            if real in chain:
                cycle = [*list(chain.values())[list(chain).index(real) :], chain[real]]
                raise _error(document, index, message=f"a cycle: {' -> '.join(cycle)}; remove one link")
            if real in done:
                continue
            if len(chain) > MAX_INCLUDE_DEPTH:
                raise _error(document, index, message=f"files may include each other at most {MAX_INCLUDE_DEPTH} deep")
            visit(_read(path, document, index))
        done[chain.popitem()[0]] = document

    try:
        visit(root)
    except MatrixError as error:
        faults = (fault if fault.file == root.file else replace(fault, included_by=root.file) for fault in error.faults)
        raise MatrixError(*faults) from None
    return list(done.values())


def included_files(path: str) -> set[str]:
    """Returns the real paths of all the files that a TOML file includes, directly or through other files.

    `tipc run FOLDER` does not run these files on their own. A missing file or invalid TOML raises no error here.
    """
    start = os.path.realpath(path)
    includes: dict[str, list[str]] = {}
    included_by: dict[str, list[str]] = {}
    stack = [start]
    while stack:
        if (file := stack.pop()) not in includes:
            includes[file] = [os.path.realpath(_locate(name, file)) for name in _names_in(file)]
            stack += includes[file]
            for other in includes[file]:
                included_by.setdefault(other, []).append(file)
    # Drop the files that include `path` in turn. If every file of a cycle were skipped, no error would show the cycle.
    stack = [start]
    while stack:
        if includes.pop(file := stack.pop(), None) is not None:
            stack += included_by.get(file, ())
    return set(includes)


def _names_in(file: str) -> Iterable[str]:
    if not os.path.isfile(file):
        return ()
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_FILE_BYTES)
    except OSError:
        return ()
    return (name for name in strings_in_list(text, "include") if name and "\0" not in name)


def _locate(name: str, including: str) -> str:
    """Returns the path of the included file `name`, which is written relative to the file `including`."""
    # A symbolic link uses its target's folder, so that the link and the target include the same files.
    folder = os.path.dirname(os.path.realpath(including) if os.path.islink(including) else including)
    path = os.path.join(folder, os.path.expanduser(name) if name.startswith("~/") else name)
    tidy = os.path.normpath(path)  # This names another file if `..` comes after a symbolic link.
    return tidy if os.path.realpath(tidy) == os.path.realpath(path) else path


def _read(path: str, including: Document, index: int) -> Document:
    if os.path.exists(path) and not os.path.isfile(path):  # Reading a pipe could wait for ever.
        raise _error(including, index, message=f"{path} is not a file")
    try:
        return parse_document(read_text(path), path)
    except MatrixError as error:
        if error.faults[0].line is not None:
            raise
        raise _error(including, index, message=str(error)) from None


def _error(document: Document, *path: str | int, message: str) -> MatrixError:
    return MatrixError(Fault(document.file, document.source.line_of(("include", *path)), f"include: {message}"))
