"""Checks the whole plan before any job starts, and gathers the facts that the run needs about it."""

import os
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from tipc.errors import MatrixError, TipcError
from tipc.execute.executor import Executor
from tipc.execute.references import reference_of
from tipc.model.job import Job
from tipc.model.rules import Rules
from tipc.plan.outputs import Outputs
from tipc.plan.requirements import check_requirements
from tipc.plan.suite import Suite, placing_faults
from tipc.session.services import Services, check_order
from tipc.shell.quoting import is_plain
from tipc.store.folder import HOME
from tipc.store.history.database import history_path

MAX_JOBS = 10_000_000
KEPT_JOBS = 5000


class Survey:
    """Plans every job before the run starts, so that an error in the last job shows before the first one runs.

    It also gathers totals, such as the number of jobs and the most cards that one job needs.
    """

    def __init__(self, suite: Suite, executor: Executor | None, keeps_all: bool = False) -> None:
        """Plans and checks the suite's jobs.

        Pass `None` as the executor if no job will run. With `keeps_all`, even a large plan stays in memory.
        """
        self.own_paths = set(map(os.path.abspath, (HOME, history_path() or HOME)))  # tipc itself writes these.
        self._most_kept = MAX_JOBS if keeps_all else KEPT_JOBS
        self.planned: Counter[str] = Counter()  # This counts the jobs by their matrix's key.
        self.total = 0
        self.widest: Job | None = None
        self.named_cards: dict[str, None] = {}
        self.cards_used_together: set[str] = set()  # These are the cards of the jobs that have more than one.
        self.one_card_jobs: dict[tuple[str, int | None], Job] = {}  # This has one for each card and `gpu_memory`.
        self.widths: Counter[int] = Counter()  # This counts the jobs by their number of cards.
        self.most_at_once = 0  # This many jobs could run at once with no limit on slots or cards.
        self.cpus: set[int | None] = set()
        self.most_cpus: dict[int, Job] = {}  # This has the job with the most `cpus` for each number of cards.
        self.has_always = False
        self.services, self.outputs = Services(), Outputs(suite.planners)
        self.references: Counter[str] = Counter()  # This counts the variants of each reference.
        self._has_late_reference = False
        self._last_rules: Rules | None = None
        self._suite, self._runs_here = suite, executor and executor.runs_here
        self._first_jobs: list[Job] = []
        self._interpreters: set[str] = set()
        if suite.size(sampled=False) > MAX_JOBS and (size := suite.size(sampled=True)) > MAX_JOBS:
            raise _too_many(f"about {size:,.0f}")
        for planner in suite.planners:
            with placing_faults(planner):
                check_requirements(planner.namespace)
        for job in suite.jobs():
            self._add(job)
            if executor and executor.grants_cards and job.gpus and job.gpus.hosts:
                raise TipcError(f"{job.id} names its own machines, so --executor {executor.name} cannot place it")
        if not self.total:
            raise suite.why_empty()
        if self.outputs.errors:
            raise MatrixError(*self.outputs.errors)
        if self._has_late_reference and not self.services:  # With services, `Resources.fit` checks the order.
            check_order(self.jobs(), Counter())
        self.output_locks = self.outputs.locks if self.outputs.needs_locks else None

    def jobs(self) -> Iterable[Job]:
        """Returns the planned jobs. A large plan is not kept in memory, so it is generated again on each call."""
        return self._first_jobs if self.total <= self._most_kept else self._suite.jobs()

    def _add(self, job: Job) -> None:
        self.total += 1
        if self.total > MAX_JOBS:
            raise _too_many("more")
        if self.total <= self._most_kept:
            self._first_jobs.append(job)
        self.planned[job.rules.file.key] += 1
        self.widths[job.width] += 1
        self.most_at_once += job.is_service or not job.rules.file.serial or self.planned[job.rules.file.key] == 1
        if job.rules.cpus and job.rules.cpus > (self.most_cpus.setdefault(job.width, job).rules.cpus or 0):
            self.most_cpus[job.width] = job
        if job.rules is not self._last_rules:  # The jobs of a step often share their rules.
            self._last_rules = job.rules
            self._add_rules(job)
        if job.gpus and job.gpus.cards:
            self._add_cards(job, job.gpus.cards)
        if job.is_service or (job.edges and self.services):
            self.services.add(job)
        self._has_late_reference |= job.id in self.references
        if reference := reference_of(job):
            self.references[reference] += 1
        if job.rules.has_checks:
            self.outputs.add(job)
            if array := _array_without_numpy(job, bool(reference)):
                raise TipcError(f"comparing {array} needs NumPy where tipc runs: pip install 'tipc[numpy]'")

    def _add_rules(self, job: Job) -> None:
        rules = job.rules
        self.has_always |= rules.always
        self.cpus.add(rules.cpus)
        if rules.log or rules.file.status_log:
            self.own_paths.update(map(os.path.abspath, filter(None, (rules.log, rules.file.status_log))))
        if rules.interpreter and rules.interpreter not in self._interpreters and self._runs_here:
            self._interpreters.add(rules.interpreter)
            if missing := _missing_interpreter(job):
                message = f"cannot find the interpreter {missing!r}; name yours with --python, as in --python python3"
                origin = next(each.spec.origin for each in self._suite.planners if each.key == rules.file.key)
                raise MatrixError(origin.fault_at(("vars", "python"), message))

    def _add_cards(self, job: Job, cards: Sequence[str]) -> None:
        if not self.widest or job.width > self.widest.width:
            self.widest = job
        self.named_cards.update(dict.fromkeys(str(int(card)) for card in cards))
        if len(cards) > 1:
            self.cards_used_together.update(str(int(card)) for card in cards)
        if job.width == 1:
            self.one_card_jobs.setdefault((cards[0], job.rules.gpu_memory), job)


def _too_many(how_many: str) -> TipcError:
    return TipcError(f"a run may have {MAX_JOBS:,} jobs, and this has {how_many}; use --pairwise or --shard K/N")


def _array_without_numpy(job: Job, is_variant: bool) -> str | None:
    compared = [entry.file for entry in job.rules.agree if entry.stored or is_variant]
    array = next((path for path in compared if path.lower().endswith((".npy", ".npz"))), None)
    return os.path.basename(array) if array and not _has_numpy() else None


@cache
def _has_numpy() -> bool:
    from importlib.util import find_spec

    return find_spec("numpy") is not None


def _missing_interpreter(job: Job) -> str | None:
    program = ""
    with suppress(ValueError, IndexError):
        program = shlex.split(job.command)[0]
    is_path = "/" in program
    if program != job.rules.interpreter and not (is_plain(program) and program.startswith("python")):
        return None  # This is shell text, whose meaning only bash knows.
    if job.rules.skip_if or job.rules.allow_failure:
        return None
    if job.follows and (is_path or "PATH" in job.env):
        return None  # An earlier job may create it.
    folders = map(os.path.expanduser, os.get_exec_path({**os.environ, **job.env}))  # Bash expands `~` in PATH too.
    found = shutil.which(os.path.join(job.cwd, program) if is_path else program, path=":".join(folders))
    return None if found and not _is_dead_shim(found, job) else program


def _is_dead_shim(path: str, job: Job) -> bool:
    """Says whether `path` is a version manager's shim that fails to run.

    pyenv and similar tools put a shim on PATH for every installed version, even for those that are not active.
    """
    if os.path.basename(os.path.dirname(path)) != "shims" or not os.path.isdir(job.cwd):
        return False
    import subprocess

    env = {**os.environ, **job.env}
    done = subprocess.run([path, "--version"], cwd=job.cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode != 0
