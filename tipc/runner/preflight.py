"""Everything that can be refused before a job starts."""

import os
import resource
import shlex
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from tipc.errors import MatrixError, TipcError, count
from tipc.matrix.shell import is_plain
from tipc.plan.job import Job
from tipc.plan.recipe import CARDS_VARIABLE
from tipc.plan.requirements import check_requirements
from tipc.plan.suite import Suite, placing_faults
from tipc.runner.executors.base import Executor

MAX_JOBS = 10_000_000
_KEPT_JOBS = 5000


@dataclass
class Survey:
    total: int = 0
    jobs: list[Job] = field(default_factory=list)  # the first ones, which a small run need not plan again
    widest: Job | None = None
    has_always: bool = False
    absent: set[str] = field(default_factory=set)  # of the ids asked about, those that the plan lacks


def survey(suite: Suite, executor: Executor, ids: Collection[str]) -> Survey:
    """Plans every job once, so that a fault in the last one shows before the first one runs."""
    if suite.size(sampled=False) > MAX_JOBS and (size := suite.size(sampled=True)) > MAX_JOBS:
        raise _too_many(f"about {size:,.0f}")
    for planner in suite.planners:
        with placing_faults(planner):
            check_requirements(planner.space)
    found = Survey(absent=set(ids))
    interpreters: set[str] = set()
    for job in suite.jobs():
        found.total += 1
        if found.total > MAX_JOBS:
            raise _too_many("more")
        if found.total <= _KEPT_JOBS:
            found.jobs.append(job)
        found.absent.discard(job.id)
        found.has_always |= job.rules.always
        if width(job) > width(found.widest):
            found.widest = job
        if executor.is_cluster and job.gpus and job.gpus.hosts:
            raise TipcError(f"{job.id} names its own machines, so --executor {executor.name} cannot place it")
        if job.rules.interpreter and job.rules.interpreter not in interpreters and not executor.is_cluster:
            interpreters.add(job.rules.interpreter)
            if missing := _missing_interpreter(job):
                message = f"cannot find the interpreter {missing!r}; name yours with --python, as in --python python3"
                origin = next(p.outline.origin for p in suite.planners if p.key == job.rules.file.key)
                raise MatrixError(origin.fault_at(("vars", "python"), message))
    if not found.total:
        raise suite.why_empty()
    return found


def width(job: Job | None) -> int:
    return len(job.gpus.cards) if job and job.gpus else 0


def check_pool(widest: Job | None, pool: tuple[str, ...], inherited: bool) -> None:
    if widest and width(widest) > len(pool):
        name = f"the inherited {CARDS_VARIABLE}" if inherited else "the pool"
        advice = "add cards, or leave such jobs out with --where" if pool else "for a legacy config, --cpu needs none"
        raise TipcError(f"{widest.id} needs {count(width(widest), 'card')}, but {name} has {len(pool)}; {advice}")


def allow_descriptors(jobs_at_once: int) -> None:
    """Many systems let a program open 1,024 files unless it asks for more."""
    needed, (allowed, most) = 100 + 5 * jobs_at_once, resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= most < needed:
        raise TipcError(f"{jobs_at_once} jobs at once need {needed} open files, and `ulimit -Hn` is {most}; lower -j")
    if 0 <= allowed < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, most))


def _too_many(how_many: str) -> TipcError:
    return TipcError(f"a run may have {MAX_JOBS:,} jobs, and this has {how_many}; use --pairwise or --shard K/N")


def _missing_interpreter(job: Job) -> str | None:
    program = ""
    with suppress(ValueError, IndexError):
        program = shlex.split(job.command)[0]
    is_path = "/" in program
    if program != job.rules.interpreter and not (is_plain(program) and program.startswith("python")):
        return None  # shell text, whose meaning only bash knows
    if job.rules.skip_if or job.rules.allow_failure:
        return None
    if (job.needs or job.rules.after) and (is_path or "PATH" in job.env):
        return None  # an earlier job may create it
    found = shutil.which(os.path.join(job.cwd, program) if is_path else program, path=job.env.get("PATH"))
    return None if found and not _is_dead_shim(found, job) else program


def _is_dead_shim(path: str, job: Job) -> bool:
    """pyenv and its like put a stand-in on PATH for every version that they have, whether it is switched on or not."""
    if os.path.basename(os.path.dirname(path)) != "shims" or not os.path.isdir(job.cwd):
        return False
    import subprocess

    env = {**os.environ, **job.env}
    done = subprocess.run([path, "--version"], cwd=job.cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode != 0
