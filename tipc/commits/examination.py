"""Makes sure that a job at another commit runs that commit's code, and not the code in the user's checkout."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tipc.commits.checkout import Checkout, is_program
from tipc.commits.hook import Hook
from tipc.commits.installs import Installs
from tipc.errors import TipcError
from tipc.model.environment import UNREADABLE
from tipc.model.job import Job
from tipc.reuse.files.project import Project
from tipc.reuse.files.selection import FileSelection
from tipc.reuse.interpreters import Interpreters, behind_shim, is_script
from tipc.reuse.packages import Installation, UnreadableError, ask
from tipc.shell.mentions import words_of
from tipc.stamps import names_in

_STEER_PYTHON = ("PYTHONHOME", "PYTHONUSERBASE", "PYENV_VERSION", "HOME")
_IS_EXTENSION = re.compile(r".*\.(?:cpython-[^./]*|pypy[^./]*|abi3)\.so").fullmatch
_INSTALLS_THE_PROJECT = re.compile(
    r"(?:^|[ /])(?:pip[\d.]* install (?:\S+ )*?\./?(?:\[\S*)?|setup\.py (?:\S+ )*?(?:install|develop)"
    r"|(?:uv|pdm|poetry) sync|(?:flit|pdm|poetry) install|maturin develop)(?= |$)"
).search


def examine(jobs: Iterable[Job], checkout: Checkout, tree: Path, hook: Hook) -> set[str]:
    """Raises `TipcError` unless the jobs will run the other commit's code, in `tree`, and not the user's.

    The current folder must be inside `tree`.

    Returns the jobs' `site-packages` folders. If one of these folders changes later, call `examine` again, since a job
    may have installed a copy of the project there.
    """
    _refuse_extensions(checkout, tree)
    examination, selection = _Examination(checkout, tree, hook), FileSelection(Project(), ())
    for job in jobs:
        examination.add(job, words_of(job), selection.script_words(job))
    return examination.sites


class _Examination:
    def __init__(self, checkout: Checkout, tree: Path, hook: Hook) -> None:
        self.sites: set[str] = set()
        self._checkout, self._tree, self._hook = checkout, tree, hook
        self._interpreters, self._installs = Interpreters(), Installs(checkout, tree)
        self._seen: set[tuple[object, ...]] = set()

    def add(self, job: Job, words: list[str], script_words: list[str]) -> None:
        env = {**os.environ, **job.env}
        path = env.get("PATH", os.defpath)
        self._refuse_paths(job, [".", *words, *script_words], path)
        settings = [word.partition("=")[2] for word in (*words, *script_words) if word.startswith("PYTHONPATH=")]
        for entry in ":".join([env["PYTHONPATH"], *settings]).split(":"):
            if self._is_new("import", entry := _path(job, entry)):
                if self._hook.moved(entry):
                    raise _leads_to_checkout(job, entry)
                self._note_copies(entry)
        pythons = self._pythons(job, words, script_words, path)
        named = {python for word, python in pythons.items() if word in words or word in script_words}
        self._refuse_installing(job, [*words, *script_words])
        for python in dict.fromkeys(pythons.values()):
            is_used = python in named or not named
            python, steering = behind_shim(python, job.cwd, env), [env.get(name) for name in _STEER_PYTHON]
            cwd = job.cwd if is_script(python) and os.path.isdir(job.cwd) else "."
            if self._is_new(python, cwd, is_used, *steering):
                self._prepare(python, cwd, env, is_used)

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _refuse_paths(self, job: Job, words: Sequence[str], search_path: str) -> None:
        for word in words:
            if "\0" not in word and self._is_new("word", job.cwd, word, search_path):
                # What comes before a wildcard or a variable says where it leads.
                path = _path(job, re.sub(r"^-[IL](?=/)|[^/]*[*?$].*", "", word))
                for each in filter(None, (path, shutil.which(word, path=search_path))):
                    if (name := self._checkout.name_of(each)) in self._checkout.tracked:
                        raise _leads_to_checkout(job, os.path.realpath(each))
                    if name and is_program(each) and self._checkout.name_of(self._tree / name) != name:
                        raise TipcError(
                            f"{job.id} names {each}, a program in the checkout that is the same at every commit; "
                            "let a step build it and name it by a relative path, or share it with --link"
                        )

    def _refuse_installing(self, job: Job, words: Sequence[str]) -> None:
        """Refuses a job that runs `pip install .` or the like in an environment that other commits also use."""
        if found := _INSTALLS_THE_PROJECT(" ".join(words).replace(os.getcwd(), ".")):
            programs = (_path(job, word) for word in words if "/bin/" in word and "$" not in word)
            if not any(Path(program).parent.resolve().is_relative_to(self._tree) for program in programs):
                raise TipcError(
                    f"{job.id} runs `{found[0].strip(' /')}`, which would put another commit into the environment "
                    "that both sides use; install the project beforehand with `pip install -e .`, and leave that out"
                )

    def _pythons(self, job: Job, words: list[str], script_words: list[str], path: str) -> dict[str, str]:
        def present(words: list[str]) -> list[str]:
            """Returns a command's words without any paths that do not exist, such as a program not yet built."""
            return [word for word in words if "/" not in word or os.path.exists(_path(job, word))]

        try:
            found = self._interpreters.of(present(words), job.cwd, path)
        except UnreadableError as error:
            raise TipcError(
                f"{job.id} might run the same code at every commit, since {error}; start tipc inside that environment"
            ) from None
        with suppress(UnreadableError):  # A script may mention `docker` or `conda` without running it.
            found |= self._interpreters.of(present(script_words), job.cwd, path)
        return found

    def _prepare(self, python: str, cwd: str, env: Mapping[str, str], is_used: bool) -> None:
        """Sets the interpreter `python` up to import the project from the other commit's folder."""
        try:
            # A job may leave out the user's own packages, and with them a .pth file that lies there.
            for without_user in ("1", ""):
                found = ask(python, cwd, {**env, "PYTHONPATH": "", "PYTHONNOUSERSITE": without_user})
                if found and UNREADABLE in found.facts:
                    raise TipcError(found.facts[UNREADABLE])
                if found and self._is_new(*found.watched, "", *found.sources, is_used):
                    self._redirect(python, found)
        except TipcError:
            # A broken interpreter does no harm if no job runs it.
            if is_used:
                raise

    def _redirect(self, python: str, found: Installation) -> None:
        sites = found.sites
        self.sites.update(sites)
        modules = self._installs.modules_in([*sites, *found.sources])
        modules.update(*map(self._note_copies, found.sources))
        self._hook.refuse_copies_of(modules)
        reached = [*found.sources, *_links_in(sites)]
        if not (modules or any(self._hook.moved(each) or self._checkout.top.is_relative_to(each) for each in reached)):
            return
        if re.match(r"2\.|3\.[0-6]\.", found.facts["Python"]):
            raise TipcError(f"{python} has this project installed, and is too old to be led to another commit")
        for site in sites:
            with suppress(OSError):
                self._hook.add_to(site)
                return
        raise TipcError(
            f"{python} has this project installed, and tipc cannot lead it to another commit, since its packages are "
            "read-only; use a virtual environment: `python -m venv --system-site-packages .venv`"
        )

    def _note_copies(self, folder: str) -> set[str]:
        """If `folder` is a build folder such as `build/lib`, stops jobs from importing the project's modules from it.

        Returns the names of those modules.
        """
        # A build folder in the user's checkout would give every commit the same code.
        is_built = self._checkout.name_of(folder) and not self._hook.moved(folder) and not folder.endswith("-packages")
        if copies := self._installs.copies_in(folder) if is_built else set():
            self._hook.refuse_copies_of(copies)
        return copies


def _refuse_extensions(checkout: Checkout, tree: Path) -> None:
    """Raises `TipcError` if the user's checkout has a compiled extension that the other commit's folder lacks.

    A package that cannot find its extension may quietly fall back on slower code.
    """
    for name in sorted(checkout.untracked):
        folder = os.path.dirname(name)
        is_in_package = name.endswith(".so") and os.path.join(folder, "__init__.py") in checkout.tracked
        if (is_in_package or _IS_EXTENSION(name)) and (tree / folder).is_dir() and not (tree / name).exists():
            path = os.path.relpath(checkout.top / name, checkout.top / checkout.here)
            raise TipcError(
                f"{path} was compiled in the checkout, and other commits lack it; if its sources are the same at "
                f"those, share it with `--link {path}`, or else remove it and let a step build it"
            )


def _path(job: Job, word: str) -> str:
    return os.path.join(job.cwd, os.path.expanduser(word))


def _links_in(sites: Sequence[str]) -> Iterator[str]:
    return filter(os.path.islink, (os.path.join(site, name) for site in sites for name in names_in(site)))


def _leads_to_checkout(job: Job, path: str) -> TipcError:
    return TipcError(
        f"{job.id} names {path}, which is in the checkout, and so the same at every commit; "
        "write it as a relative path, or with {{ root }}"
    )
