"""Finds the bash script that runs a legacy config, and tells whether tipc has a built-in translation of it."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from tipc.errors import Fault, MatrixError, closest, listing, suggest
from tipc.legacy.chains import BENCHMARK, PTQ, TRAINING, TestChain, chain_of, chain_of_driver, is_named_for_ptq
from tipc.legacy.config import INFER_MODE, UNSUPPORTED_MODES
from tipc.legacy.dialect import Dialect
from tipc.matrix.files import MAX_FILE_BYTES

_SOURCED = re.compile(r"""^\s*(?:source|\.)\s+["']?([\w./-]+)["']?\s*$""", re.MULTILINE)


class Driver(NamedTuple):
    """Describes the bash script that runs a legacy config."""

    path: str
    folder: str  # The script is run from this absolute path.
    chain: TestChain | None
    is_given: bool = False  # The user named it with --driver.
    dialect: str | None = None  # This dialect translates exactly this script.

    @property
    def may_match_a_dialect(self) -> bool:
        return self.chain is TRAINING and not self.is_given

    @property
    def prepare_script(self) -> str:
        return os.path.join(os.path.dirname(self.path), "prepare.sh")

    @property
    def advice(self) -> str:
        """Returns a hint to try `--dialect`, to add to the error when tipc cannot learn this script's commands.

        Dialects exist only for training scripts, so any other script gets an empty hint.
        """
        if self.chain is not TRAINING:
            return ""
        return "; if it starts the same commands as a driver that tipc knows, name that one with --dialect"

    def modes_to_record(self, mode: str | None, text: str, file: str) -> list[str]:
        usual = list(self.chain.modes if self.chain else ())
        if mode is None or (not mode and len(usual) < 2):
            return usual or [""]
        if not mode:
            raise MatrixError(Fault(file, None, f"name a mode: {listing(usual)}"))
        # The training drivers accept a mistyped mode, and then silently drop every per-mode value.
        is_mentioned = re.search(rf"(?<![\w-]){re.escape(mode)}(?![\w-])", text + _text_of(self.path))
        is_suspect = self.chain is TRAINING and (not self.is_given or closest(mode, usual))
        if (is_suspect and mode not in usual and not is_mentioned) or not re.fullmatch(r"\w[\w.-]*", mode, re.ASCII):
            raise MatrixError(Fault(file, None, f"unknown mode {mode!r}{suggest(mode, usual)}"))
        return [mode]


class Drivers:
    """Finds the bash script that runs each legacy config. Caches its lookups, since many configs share one script."""

    def __init__(self, dialects: Callable[[], Mapping[str, type[Dialect]]]) -> None:
        self._dialects = dialects
        self._in_folder = cache(_driver_in)
        self._examine = cache(self._examine_anew)

    def given(self, path: str, text: str, file: str) -> Driver:
        chain = chain_of_driver(path) or chain_of(text, file)
        return self._examine(path, chain)._replace(is_given=True, dialect=None)

    def find(self, text: str, file: str, mode: str | None, *, is_named: bool) -> Driver | None:
        chain = chain_of(text, file)
        if chain is TRAINING and mode in BENCHMARK.modes:
            chain = BENCHMARK
        elif chain is TRAINING and mode == INFER_MODE and is_named and is_named_for_ptq(file):
            chain = PTQ if self._nearest(PTQ, file) else chain
        if chain is None or (path := self._nearest(chain, file)) is None:
            return None
        driver = self._examine(path, chain)
        if mode in UNSUPPORTED_MODES and mode in _text_of(path):  # No dialect has this mode, but the driver does.
            return driver._replace(dialect=None)
        return driver

    def _nearest(self, chain: TestChain, file: str) -> str | None:
        found = (self._in_folder(folder, chain.drivers) for folder in _folders_above(file))
        return next(filter(None, found), None)

    def _examine_anew(self, path: str, chain: TestChain | None) -> Driver:
        text = _text_of(path)
        sourced = _SOURCED.findall(text)
        beside = os.path.dirname(os.path.realpath(path))
        # From any other folder than its own, the driver would not find its functions.
        folders = [os.getcwd(), os.path.dirname(beside), beside]
        if os.path.basename(beside) == "test_tipc" and os.path.isfile(own := f"test_tipc/{os.path.basename(path)}"):
            folders = folders if os.path.samefile(own, path) else folders[1:]
        fitting = (each for each in folders if all(os.path.isfile(os.path.join(each, name)) for name in sourced))
        folder = next(fitting, folders[0])
        digest = fingerprint(text, *(_text_of(os.path.join(folder, name)) for name in sourced))
        known = (name for name, dialect in self._dialects().items() if dialect.driver == digest)
        return Driver(path, folder, chain, dialect=next(known, None) if chain is TRAINING else None)


def fingerprint(*scripts: str) -> str:
    """Returns a digest by which to recognise a bash driver, given its text and that of the files it sources.

    Comments, empty lines and indentation do not count.
    """
    lines = (line.strip() for script in scripts for line in script.split("\n"))
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _folders_above(file: str) -> Iterator[str]:
    """Yields the folders in which to look for a config's driver, nearest first.

    These go from the config's folder up to the top of its repository. The current folder comes last, since a user would
    start the driver from there.
    """
    folder = os.path.dirname(os.path.abspath(file))
    while folder != "/":
        yield folder
        if os.path.basename(folder) == "test_tipc" or os.path.lexists(f"{folder}/.git") or folder == os.getcwd():
            break
        folder = os.path.dirname(folder)
    yield os.getcwd()


def _driver_in(folder: str, names: tuple[str, ...]) -> str | None:
    """Looks in the folder for a script with one of these names, and returns its path or `None`.

    If `folder` is the current directory, its `test_tipc/` is searched too.
    """
    places = (folder, f"{folder}/test_tipc") if folder == os.getcwd() else (folder,)
    paths = (os.path.join(place, name) for place in places for name in names)
    return next((os.path.relpath(path) for path in paths if os.path.isfile(path)), None)


def _text_of(path: str) -> str:
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_FILE_BYTES)
    return ""
