"""Finds the matrices in folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tipc.errors import Fault, MatrixError
from tipc.loading.likeness import is_matrix, start_of
from tipc.loading.options import LoadOptions
from tipc.matrix.files import MAX_FILE_BYTES

SUFFIXES = (".txt", ".toml")
UNRELATED = "not a matrix"


class Found(NamedTuple):
    path: str
    folder: str | None = None  # The user named this folder. It is `None` if they named the file itself.

    @property
    def is_toml(self) -> bool:
        return self.path.lower().endswith(".toml")


@dataclass
class Findings:
    files: list[Found] = field(default_factory=list)
    unreadable: dict[str, MatrixError] = field(default_factory=dict)  # These are folders and links, by path.
    passed_over: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def search(paths: Sequence[str], options: LoadOptions, *, prefer_toml: bool) -> Findings:
    findings = Findings()
    files: dict[str, Found] = {}  # The keys are real paths, so that a link makes no file run twice.
    for path in paths:
        for found in _walk(path, findings.unreadable) if os.path.isdir(path) else [Found(path)]:
            earlier = files.setdefault(real := os.path.realpath(found.path), found)
            if earlier.folder and not found.folder:  # A file that the user names is never passed over.
                files[real] = found
    starts = {found: _start_of(found) for found in files.values() if found.folder}
    reasons = _reasons_to_pass_over(starts, list(files.values()), options)
    present = {os.path.abspath(found.path) for found in files.values() if found not in reasons}
    for found in files.values():
        reason = reasons.get(found)
        if found.folder and prefer_toml and not found.is_toml and f"{os.path.abspath(found.path)[:-4]}.toml" in present:
            reason = reason or "converted to TOML"
        if reason:
            findings.passed_over[reason].append(found.path)
        else:
            findings.files.append(found)
    return findings


def _walk(top: str, unreadable: dict[str, MatrixError]) -> Iterator[Found]:
    """Yields the files under `top` that may be matrices."""
    seen: set[str] = set()
    # Symbolic links come last, so that job ids use a file's own path and not a link to it.
    folders, links = [top], list[str]()
    while folders or links:
        if not folders and not os.path.isdir(path := links.pop(0)):
            yield Found(path, top)
            continue
        folder = folders.pop() if folders else path
        real = os.path.realpath(folder)
        # A link to a folder above would bring in all that lies beside the one that was named.
        if real in seen or (seen and os.path.realpath(top).startswith(real.rstrip("/") + "/")):
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            os.stat(os.path.join(folder, "."))
        except OSError as error:
            unreadable[folder] = MatrixError(Fault(folder, None, f"cannot read this folder: {error.strerror}"))
            continue
        below = []
        for entry in (entry for entry in entries if not entry.name.startswith(".")):
            path, may_be_matrix = os.path.normpath(entry.path), entry.name.lower().endswith(SUFFIXES)
            if not entry.is_symlink():
                if entry.is_dir():
                    below.append(path)
                elif may_be_matrix and entry.is_file():
                    yield Found(path, top)
            elif os.path.isdir(path) or (may_be_matrix and os.path.isfile(path)):
                links.append(path)
            elif not os.path.exists(path) and (may_be_matrix or not _has_suffix(entry.name)):
                message = f"this link leads to {os.readlink(path)}, which cannot be read; mend or remove it"
                unreadable[path] = MatrixError(Fault(path, None, message))
        folders += reversed(below)


def _has_suffix(name: str) -> bool:
    """Says whether the name ends in a file extension. `model.pdparams` does, and `v2.0` does not."""
    return re.search(r"\.[A-Za-z]\w*\Z", name) is not None


def _start_of(found: Found) -> str | None:
    """Reads enough of a file to tell whether it is a matrix. Of a `.txt`, which may be huge, it reads only 8 KB."""
    return start_of(found.path, MAX_FILE_BYTES if found.is_toml else 8192)


def _reasons_to_pass_over(
    starts: dict[Found, str | None], files: list[Found], options: LoadOptions
) -> dict[Found, str]:
    reasons: dict[Found, str] = {}
    including = []
    for found in (found for found in files if found.is_toml):
        text = starts.get(found)
        if text is not None and not is_matrix(text, found.path):
            reasons[found] = UNRELATED
        elif text is not None and options.driver:
            reasons[found] = "TOML, which takes no driver"
        elif starts and (text is None or "include" in text):
            including.append(found)
    if including:
        from tipc.matrix.includes import included_files

        included = {path for found in including for path in included_files(found.path)}
        reasons |= {found: "included by others" for found in starts if os.path.realpath(found.path) in included}
    if configs := {found: text for found, text in starts.items() if not found.is_toml and text is not None}:
        from tipc.legacy.chains import why_not_in_suite

        texts = {found.path: text for found, text in configs.items()}
        unwanted = why_not_in_suite(texts, options.mode, options.driver)
        reasons |= {found: unwanted[found.path] or UNRELATED for found in configs if found.path in unwanted}
    return reasons
