"""Describes a job's environment, so that a pass is not reused after the machine, variables or packages change."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, cached_property

from tipc.errors import listing
from tipc.execute.nvidia import driver_and_models
from tipc.executors.registry import runs_here
from tipc.masking import Masker
from tipc.model.environment import INTERPRETER, UNREADABLE, VARIABLE, Facts, Tables, differences, own_facts
from tipc.model.job import Job
from tipc.model.key import Difference, digest
from tipc.reuse.installed_files import last_changes
from tipc.reuse.interpreters import Interpreters, behind_shim, is_python, is_script
from tipc.reuse.packages import Installation, UnreadableError, ask, sources_digest
from tipc.reuse.variables import Variables
from tipc.shell.mentions import words_of

_Pairs = tuple[tuple[str, str], ...]
_PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYENV_VERSION", "HOME", "PATH")
_ADVICE = "`--ignore-env NAME` or `ignore_env` leaves out a variable that cannot change a result"


class Environments:
    """Works out each job's environment: the machine, the variables and the installed Python packages.

    Many jobs share a table of facts, such as `{"numpy": "2.2.6"}`. So each table is stored once, and a job stores only
    the digests of its tables.
    """

    def __init__(
        self,
        executor: Sequence[str],
        has_pool: bool,
        ignored: Sequence[str],
        script_words: Callable[[Job], Sequence[str]] = lambda _: (),
    ) -> None:
        """`executor` is the executor's name followed by its options. `ignored` are the patterns of `--ignore-env`."""
        self.tables: dict[str, Facts] = {}
        self._executor, self._ignored, self._script_words = executor, ignored, script_words
        self._mask = Masker(os.environ)
        self._variables, self._interpreters = Variables(self._mask, has_pool), Interpreters()
        self._path, self._python_path = os.environ.get("PATH", os.defpath), os.environ.get("PYTHONPATH", "")
        # This has each path's change time from when its interpreter was probed.
        self._watched: dict[str, int | None] = {}
        self._differences: dict[tuple[str, str], list[tuple[str, str]]] = {}
        self._sites: defaultdict[str, set[str]] = defaultdict(set)  # The keys are the interpreters' digests.
        self._last_changes = cache(last_changes)
        self._sources_digest, self._ask = cache(sources_digest), cache(self._ask_now)
        self._table_of, self._digests_of = cache(self._make_table), cache(self._make_digests)

    def digests(self, job: Job) -> str:
        """Returns the digests that describe the job's current environment, joined by spaces."""
        self._interpreters.forget()
        # An earlier job may have installed a package. If so, the packages must be listed again.
        if any(_changed_at(path) != moment for path, moment in self._watched.items()):
            self._watched.clear()
            for cached in (self._ask, self._table_of, self._digests_of):
                cached.cache_clear()
        return self._digests(job)

    def difference(self, job: Job, digests: str, recorded: Tables) -> Difference | None:
        """Says how the job's environment has changed since an earlier result, or returns `None` if nothing changed.

        `digests` and `recorded` describe the earlier result's environment.
        """
        now = self._digests(job)
        if problem := self.tables[now.split()[1]].get(UNREADABLE):
            return Difference(problem)
        if now == digests:
            return None
        if (digests, now) not in self._differences:
            tables = {**recorded, **self.tables}
            before = own_facts(digests, tables)
            unknown = [(UNREADABLE, "its environment could not be read when it ran")]
            is_known = before and UNREADABLE not in before
            self._differences[digests, now] = differences(digests, now, tables) if is_known else unknown
        found = [(name, text) for name, text in self._differences[digests, now] if self._counts(name, job)]
        advice = _ADVICE if any(name.startswith(VARIABLE) for name, _ in found) else ""
        return Difference(listing([text for _, text in found]), advice) if found else None

    def patched_file(self, digests: str, edited_after: float, installed_after: float) -> str:
        """Finds a file in `site-packages` that has changed since a job ran. Returns its path, or "" if there is none.

        There are two cut-off times. An edit by hand counts if it is later than `edited_after`. A reinstall of the
        package counts if it is later than `installed_after`.
        """
        for site in sorted(site for table in digests.split() for site in self._sites.get(table, ())):
            (edited, edited_file), (installed, installed_file) = self._last_changes(site)
            if edited > edited_after or installed > installed_after:
                return self._mask(edited_file if edited > edited_after else installed_file)
        return ""

    def _counts(self, fact: str, job: Job) -> bool:
        name, patterns = fact.removeprefix(VARIABLE), (*self._ignored, *job.rules.file.ignore_env)
        return name == fact or not (name in job.env or any(fnmatchcase(name, each) for each in patterns))

    def _digests(self, job: Job) -> str:
        words, named = [*words_of(job), *self._script_words(job)], tuple(self._variables.named_in(job.texts).items())
        imports = [job.env.get("PYTHONPATH", self._python_path)]
        imports += [word.partition("=")[2] for word in words if word.startswith("PYTHONPATH=")]
        env = tuple((name, job.env[name]) for name in _PYTHON_VARIABLES if name in job.env) if job.env else ()
        try:
            pythons = tuple(self._interpreters.of(words, job.cwd, job.env.get("PATH", self._path)).items())
        except UnreadableError as error:
            return self._unreadable(str(error))
        # Only the interpreters that the job names must answer. Another may be a shim with nothing behind it.
        needed = tuple(word for word, _ in pythons if word in words and is_python(word))
        return self._digests_of(named, pythons, needed, job.cwd, env, ":".join(imports))

    def _make_digests(
        self, named: _Pairs, pythons: _Pairs, needed: Sequence[str], cwd: str, env: _Pairs, imports: str
    ) -> str:
        try:
            tables = {word: self._table_of(python, cwd, env, imports) for word, python in pythons}
        except UnreadableError as error:
            return self._unreadable(str(error))
        if silent := [word for word in needed if not tables[word]]:
            return self._unreadable(f"{silent[0]} does not say which packages it has")
        found = {INTERPRETER + self._mask(word): table for word, table in tables.items() if table}
        return " ".join([self._run_digest, self._store(dict(named) | found), *dict.fromkeys(found.values())])

    def _unreadable(self, problem: str) -> str:
        """Returns the digests to record for a job whose environment cannot be read. Such a job is never reused.

        The machine's facts are still recorded, since the reports show them.
        """
        return f"{self._run_digest} {self._store({UNREADABLE: self._mask(problem)})}"

    def _make_table(self, python: str, cwd: str, env: _Pairs, imports: str) -> str:
        """Stores the facts about one interpreter, such as its packages, and returns their digest.

        Returns "" if the interpreter gives no answer.
        """
        python = behind_shim(python, cwd, {**os.environ, **dict(env)})
        self._watched[python] = _changed_at(python)
        # One answer serves `python` and `python3` in every folder, unless a script such as pyenv's picks by the folder.
        sibling = os.path.join(os.path.dirname(python), "python3")
        same = sibling if os.path.realpath(sibling) == os.path.realpath(python) else python
        if not (found := self._ask(same, cwd if is_script(python) and os.path.isdir(cwd) else ".", env)):
            return ""
        if UNREADABLE in found.facts:
            raise UnreadableError(found.facts[UNREADABLE])
        entries = (os.path.join(cwd, os.path.expanduser(entry)) for entry in imports.split(":") if entry)
        sources = {folder: self._sources_digest(folder) for folder in map(os.path.realpath, (*entries, *found.sources))}
        code = {f"the code in {self._mask(folder)}": f"#{each}" for folder, each in sources.items() if each}
        table = self._store(found.facts | code)
        self._sites[table].update(found.sites)
        return table

    def _ask_now(self, python: str, cwd: str, env: _Pairs) -> Installation | None:
        if found := ask(python, cwd, {**os.environ, **dict(env), "PYTHONPATH": ""}):
            self._watched |= {folder: _changed_at(folder) for folder in found.watched}
        return found

    @cached_property
    def _run_digest(self) -> str:
        """Gives the digest of the facts that all jobs of the run share: the machine, the executor and the variables.

        For a cluster, it leaves out this machine's hardware and NVIDIA driver, since the jobs run elsewhere.
        """
        name, *options = self._executor
        is_here = runs_here(name)
        driver, models = driver_and_models() if is_here else ("", [])
        machine = os.environ.get("TIPC_MACHINE") or (_kind_of_machine(models) if is_here else f"{name} cluster")
        facts = {"machine": machine, "executor": f"{name}#{digest(self._mask(' '.join(options)))}"}
        return self._store(facts | ({"NVIDIA driver": driver} if driver else {}) | self._variables.counted)

    def _store(self, facts: Facts) -> str:
        name = digest(sorted(facts.items()))
        self.tables[name] = facts
        return name


def _kind_of_machine(models: Sequence[str]) -> str:
    processor = os.uname().machine
    with suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        names = (line.partition(":")[2].strip() for line in lines if line.startswith(("model name", "CPU part")))
        processor = next(names, processor)
    cards = (f"{number} x {model}" for model, number in sorted(Counter(models).items()))
    return " + ".join([f"{os.cpu_count()} x {processor}", *cards])


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None
