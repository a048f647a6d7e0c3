"""Selects the files that a job depends on.

These are its `inputs`, or the whole project if it has none. A job also depends on the files that its command names, and
on its golden files.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

from tipc.model.job import Job
from tipc.model.paths import updated_files
from tipc.reuse.files.patterns import Pattern
from tipc.reuse.files.project import Project
from tipc.reuse.interpreters import find_program
from tipc.shell.mentions import as_glob, words_in, words_of
from tipc.stamps import names_in

_IN_A_RUN_FOLDER = re.compile(r"@(?:job|needs\.[\w.-]+)\.dir@").search
_UNKNOWN_START = re.compile(r"^\$[^/]*/")
_MODULE_OPTION = re.compile(r"-[a-zA-Z]*m|--module").fullmatch
_IS_SHELL_SCRIPT = re.compile(rb"#!.*\b(?:ba|da|z|k)?sh\b").match
_HAS_A_NAME = re.compile(r"\w").search
_MOST_FOLDERS = 16
_LONGEST_SCRIPT = 1 << 20

_Named = dict[Pattern, list[str]]  # This maps each file that a job names to its words, if it is a shell script.


class FileSelection:
    def __init__(self, project: Project, for_all: Sequence[str]) -> None:
        self._project, self._for_all = project, tuple(for_all)
        self._inherited = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
        remembered = lru_cache(1024)
        self._listed, self._paths = remembered(self._listed_by), remembered(self._paths_of)
        self._script, self._names_in = remembered(_script_at), remembered(lambda folder: set(names_in(folder)))
        self._listings = remembered(self._list_path)
        self._latest: tuple[Job | None, _Named] = None, {}  # Callers ask about the same job twice in a row.

    def patterns(self, job: Job) -> list[Pattern]:
        listed = self._listed(job.rules.inputs)
        stored = [Pattern(self._project.name(path), excluded_inside=()) for path in updated_files(job.rules)]
        named = [*self._named_by(job), *stored]
        if listed and listed != [Pattern("")]:
            texts, excluded = {each.text for each in listed}, listed[0].excluded
            named = [
                Pattern(each.text, excluded_inside=None if each.text in texts else excluded)
                if each.excluded_inside is not None
                else each
                for each in named
            ]
        return [*listed, *named]

    def script_words(self, job: Job) -> list[str]:
        """Reads the shell scripts that a job runs, and returns their words.

        For the command `bash train.sh`, these are the words in `train.sh`. Scripts outside the project are skipped.
        """
        scripts = (words for each, words in self._named_by(job).items() if each.text[0] != "/")
        # A leading variable is assumed to be the current folder, so `$ROOT/train.py` becomes `./train.py`.
        return [_UNKNOWN_START.sub("./", word) for words in scripts for word in words]

    def _named_by(self, job: Job) -> _Named:
        latest, found = self._latest
        if latest is not job:
            found, search = {}, {name: job.env.get(name, value) for name, value in self._inherited.items()}
            self._add(found, job, words_of(job), (job.cwd,), search)
            self._latest = job, found
        return found

    def _listed_by(self, inputs: tuple[str, ...]) -> list[Pattern]:
        """Returns the patterns of `inputs`, or one for the whole project if there are none."""
        texts, name = (*self._for_all, *inputs), self._project.name
        excluded = tuple(name(text[1:]) for text in texts if text[0] == "!")
        if not (listed := [text for text in texts if text[0] != "!"]):
            return [Pattern("", False, excluded)]
        # Paths under `{{ needs.STEP.dir }}` change only when that step runs, which reruns this job anyway.
        return [Pattern(name(text), True, excluded) for text in listed if not _IN_A_RUN_FOLDER(text)]

    def _add(
        self, found: _Named, job: Job, words: list[str], folders: tuple[str, ...], search: dict[str, str], by: str = ""
    ) -> None:
        """Adds the files named in a command's `words` to `found`. Shell scripts among them are searched in turn.

        If the words come from a script, `by` is its path.
        """
        for before, word in pairwise(["", *words]):
            name, _, value = word.partition("=")
            if value and name in search:
                search = search | {name: f"{value}:{search[name]}"}
            elif before in ("cd", "pushd") and len(folders) < _MOST_FOLDERS:
                # The `cd` may apply to only part of the command, so later names are tried in both folders.
                folders = tuple(dict.fromkeys([*folders, *(os.path.join(each, as_glob(word)) for each in folders)]))
            names = [word]
            if module := word if before[:1] == "-" and _MODULE_OPTION(before) else word[2:] * word.startswith("-m"):
                stems = [
                    os.path.join(root, module.replace(".", "/")) for root in ["", *search["PYTHONPATH"].split(":")]
                ]
                names += [stem + ending for stem in stems for ending in (".py", "/__main__.py", "/__init__.py")]
            for pattern in [each for name in names for each in self._paths(name, folders, search["PATH"])]:
                if by.startswith("/"):  # A script outside the project, such as pyenv's, names folders like /usr/bin.
                    pattern = Pattern(pattern.text)
                if pattern not in found:
                    found[pattern] = []
                    if script := self._script(pattern.text):
                        inner = tuple(dict.fromkeys([*folders, os.path.dirname(pattern.text)]))
                        # A lone `*` in a script is nearly always a branch of a `case`.
                        found[pattern] = [each for each in words_in(script, job.env) if _HAS_A_NAME(each)]
                        self._add(found, job, found[pattern], inner, search, pattern.text)

    def _paths_of(self, word: str, folders: tuple[str, ...], search_path: str) -> list[Pattern]:
        if not (path := as_glob(word)) or "\0" in path:
            return []
        # A variable at the start may well stand for the script's own folder.
        forms = (path, path[2:]) if path.startswith("*/") else (path,)
        paths = [os.path.join(folder, each) for folder in folders for each in forms]
        for folder in folders:
            is_on_path = any(word in names for names in self._listings(search_path, folder))  # This only saves time.
            if is_on_path and (program := find_program(word, folder, search_path)):
                paths.append(os.path.realpath(program))
        patterns = (Pattern(self._project.name(each), excluded_inside=()) for each in paths)
        return [each for each in patterns if not f"{each.text}/".startswith(("/proc/", "/sys/", "/dev/"))]

    def _list_path(self, path: str, folder: str) -> list[set[str]]:
        return [self._names_in(os.path.join(folder or ".", os.path.expanduser(each))) for each in path.split(":")]


def _script_at(name: str) -> str:
    """Returns the text of a shell script without its comments, or "" for any other file."""
    if os.access(name, os.R_OK) and os.path.isfile(name):
        with suppress(OSError), open(name, "rb") as file:
            if name.endswith((".sh", ".bash")) or _IS_SHELL_SCRIPT(file.peek(100)):
                return re.sub(r"(?m)^[ \t]*#.*", "", os.fsdecode(file.read(_LONGEST_SCRIPT)))
    return ""
