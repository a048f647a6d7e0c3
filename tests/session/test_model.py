"""Random matrices through random sequences of run, select, shard, edit, kill, resume, --changed and --failed.

An edit changes a command, a file that is listed or not, an inherited variable or an installed package.

The one rule: a report says passed only if every job of the plan last really passed, as now planned, after all that it
needs, and agreed with what its reference last gave. The jobs are real processes that write down what they
did, and the rule is judged from that alone.
"""

import importlib
import multiprocessing
import os
import random
import shutil
import traceback
import venv
from dataclasses import dataclass, field
from pathlib import Path

import forked_tipc
import psutil
import pytest
from support import wait_until

import tipc
from tipc import Matrix, Step
from tipc.execute.options import Options
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.reports.merge import read_merged
from tipc.session.reruns import failures_of, select_among
from tipc.session.run import run_suite

# A job fails, gives another answer, or kills the tipc that runs it, where the test has left a folder with its name.
# An empty folder is no part of a key, so that makes no job run again.
COMMAND = """
    echo "$FOLDER {{ job.id }} $v began" >> truth
    if [ -e 'kill {{ job.id }}' ]; then rmdir 'kill {{ job.id }}'; kill -KILL $RUNNER; exit 1; fi
    : > "made $FOLDER {{ job.id }}"
    test ! -e 'fail {{ job.id }}'
    answer=0; if [ -e 'drift {{ job.id }}' ]; then answer=1; fi
    echo "answer=$answer"; echo "answer=$answer" > "answer $FOLDER {{ job.id }}"
    echo "$FOLDER {{ job.id }} $v passed:$answer" >> truth
"""
# The places in which a step's version may be kept, and how its command reads it there.
PLACES = {
    "command": "{version}",
    "listed file": "$(cat version-{step})",
    "unlisted file": "$(bash unlisted.sh {step})",
    "variable": "$(printenv VERSION_{step})",
    "package": "$(python3 -c 'import fw_{step}')",
    "patched package": "$(python3 -c 'import patched_{step}')",
    "named folder": "$(grep -rh . $DATA-{step})",
}
SEEDS = range(int(os.environ.get("TIPC_MODEL_SEEDS", 8)))


def calm_down():
    for word in ("fail", "kill", "drift"):
        for path in Path().glob(f"{word} *"):
            path.rmdir()


def has_processes(runner):
    environments = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    return any(environment.get("RUNNER") == str(runner) for environment in environments)


@dataclass
class World:
    rng: random.Random
    axes: dict = field(default_factory=lambda: {"a": [0, 1], "b": [0]})
    steps: dict = field(default_factory=dict)  # the keys of each, and its version
    selections: dict = field(default_factory=dict)  # those that have been run, by folder
    possible_places: tuple = tuple(PLACES)
    places: dict = field(default_factory=dict)  # of each step's version
    variables: dict = field(default_factory=dict)  # those that a run inherits

    def __post_init__(self):
        self.venv = Path(f"{Path.cwd()}-venv")
        venv.create(self.venv, symlinks=True)
        self.variables |= {"PATH": f"{self.venv}/bin:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
        self.variables["DATA"] = f"{Path.cwd()}-data"
        Path("unlisted.sh").write_text('cat "lib-$1"')
        for _ in range(self.rng.randint(2, 4)):
            self.add_step()

    def add_step(self):
        rng, earlier = self.rng, list(self.steps)
        keys = {
            "over": rng.sample("ab", rng.randint(0, 1)) if earlier else ["a", "b"],
            "needs": rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 2]))),
            "after": rng.sample(earlier, min(len(earlier), rng.random() < 0.3)),
            "always": rng.random() < 0.15,
        }
        if rng.random() < 0.2:  # it would take what a failed attempt left for finished work
            keys["skip_if"] = 'test -e "made $FOLDER {{ job.id }}"'
        elif not earlier and rng.random() < 0.3:
            keys["builds_on"] = {"a": 0}
        if "skip_if" not in keys and ("a" in keys["over"] or "s0" in keys["needs"]) and rng.random() < 0.6:
            keys["against"] = {"a": 0 if "builds_on" in keys else rng.choice([0, 1])}
            keys["retries"] = rng.choice([0, 0, 1])
            if rng.random() < 0.5:
                keys["metrics"] = {"answer": {"label": "answer", "within": 0}}
            else:
                keys["agree"] = [{"file": "answer {{ folder }} {{ job.id }}"}]
        name = f"s{len(earlier)}"
        self.steps[name], self.places[name] = (keys, 0), rng.choice(self.possible_places)
        self.set_version(name, 0)

    def set_version(self, name, version):
        self.steps[name] = self.steps[name][0], version
        match self.places[name]:
            case "listed file":
                Path(f"version-{name}").write_text(str(version))
            case "unlisted file":
                Path(f"lib-{name}").write_text(str(version))
            case "variable":
                self.variables[f"VERSION_{name}"] = str(version)
            case "package":
                [site] = self.venv.glob("lib/python*/site-packages")
                for old in site.glob(f"fw_{name}-*"):
                    shutil.rmtree(old)
                (about := site / f"fw_{name}-{version}.dist-info").mkdir()
                (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: fw_{name}\nVersion: {version}\n")
                (site / f"fw_{name}.py").write_text(f"print({version})")
            case "patched package":
                [site] = self.venv.glob("lib/python*/site-packages")
                (site / f"patched_{name}.py").write_text(f"print({version})")
            case "named folder":
                (folder := Path(self.variables["DATA"] + f"-{name}")).mkdir(exist_ok=True)
                (folder / "version").write_text(str(version))

    def edit(self):
        name = self.rng.choice(list(self.steps))
        keys, version = self.steps[name]
        match self.rng.choice(["version", "version", "version", "value", "step", "edge"]):
            case "version":
                self.set_version(name, 1 - version)
            case "value":
                self.axes["b"] = self.rng.choice([[0], [0, 1], [1]])
            case "step":
                self.add_step()
            case "edge" if name != "s0":
                keys["after"] = ["s0"]

    def matrix(self):
        steps = {}
        for name, (keys, version) in self.steps.items():
            place = self.places[name]
            # Without `inputs`, the whole project counts, which would hide a miss in any other part of the key.
            inputs = {"listed file": f"version-{name}", "unlisted file": None}.get(place, "unlisted.sh")
            command = f"v={PLACES[place].format(step=name, version=version)}{COMMAND}"
            steps[name] = Step(command, inputs=inputs, **keys)
        variables = {"folder": {"env": "FOLDER", "default": ""}}
        return Matrix("m", ignore_env=["RUNNER"], vars=variables, axes=self.axes, steps=steps)

    def selection(self):
        job = self.rng.choice(list(self.matrix().plan()))
        return self.rng.choice([{}, {}, {"steps": job.step}, {"only": job.id}, {"where": "a == 1"}])

    def run(self, folder, selection, **options):
        """Returns whether it said that all is well. Without `out`, it goes on in `folder`."""
        place = {} if "out" in options else {"out": folder, "resume": True}
        status = self._in_a_child(folder, lambda: tipc.run(self.matrix(), **place, **selection, **options).ok)
        if status != 2:
            self.selections.setdefault(folder, []).append(selection)
        return status == 0

    def run_failed(self, name, earlier, out):
        def work():
            suite = Suite([self.matrix()._spec], None, Selection())
            jobs = failures_of(suite, earlier).jobs
            options = Options(out=out, broke_off={job.id for job in jobs if job.status != "blocked"})
            chosen = select_among(suite, {job.id for job in jobs})
            return not chosen or run_suite(chosen, options, Path(out)).results.ok

        return self._in_a_child(name, work) == 0

    def _in_a_child(self, name, work):
        """A job may kill it."""

        def child():
            os.environ.update(self.variables, FOLDER=name, RUNNER=str(os.getpid()))
            try:
                os._exit(int(not work()))
            except tipc.TipcError as error:
                os._exit(2 if "no job matches" in str(error) or "no job to run" in str(error) else 3)
            except Exception:
                traceback.print_exc()
                os._exit(4)

        for module in forked_tipc.MODULES:  # or each child would import them anew
            importlib.import_module(module)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode in (0, 1, 2, -9)
        if process.exitcode == -9:  # its jobs take a moment to end, and would read files that the test is rewriting
            wait_until(lambda: not has_processes(runner=process.pid))
        return process.exitcode

    def plan(self, selections):
        jobs = {}
        for selection in selections:
            try:
                jobs |= {job.id: job for job in self.matrix().plan(**selection)}
            except tipc.TipcError:  # an edit has removed the job that it named
                continue
        return jobs

    def why_not_passed(self, folder, jobs):
        lines = [line.split() for line in Path("truth").read_text().splitlines()]
        last = {job: (moment, int(v), what) for moment, (at, job, v, what) in enumerate(lines, 1) if at == folder}
        newest = {}  # for each job, the last moment at which it or anything before it did something
        for job in filter(lambda job: job.id in jobs, self.matrix().plan()):
            keys, version = self.steps[job.step]
            moment, ran_as, what = last.get(job.id, (0, None, "never ran"))
            awaited = [*job.needs, *(other for other in jobs if jobs[other].step in keys["after"])]
            before = max((newest[other] for other in awaited), default=0)
            newest[job.id] = max(moment, before)
            # Whoever writes `skip_if` says that finished work counts, however old it is.
            if not what.startswith("passed") or ("skip_if" not in keys and (ran_as != version or before > moment)):
                return f"{job.id} {what} as version {ran_as} at {moment}; it is at {version}, after {before}"
        for job in jobs.values():
            if against := self.steps[job.step][0].get("against"):
                reference = job.id.replace(f":a={job.params['a']}", f":a={against['a']}")
                if reference not in jobs or last[reference][2] != last[job.id][2]:
                    return f"{job.id} {last[job.id]} and its reference {last.get(reference)}"
        return None

    def disturb(self):
        """Make some jobs fail, or one kill tipc, or let all pass."""
        calm_down()
        ids = [job.id for job in self.matrix().plan()]
        if (what := self.rng.choice(["fail", "kill", "drift", "drift", None, None, None])) is not None:
            Path(f"{what} {self.rng.choice(ids)}").mkdir()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_folder_says_passed_only_if_its_whole_plan_has(project, seed):
    world = World(rng := random.Random(seed))
    project.write("truth", "")
    for _ in range(7):
        world.disturb()
        selection = world.selection()
        if world.run("run", selection, jobs=rng.choice([1, 3]), fail_fast=rng.random() < 0.2):
            assert world.why_not_passed("run", world.plan([selection])) is None
        if "run" in world.selections and read_merged([Path("run")]).ok:
            assert world.why_not_passed("run", world.plan(world.selections["run"])) is None
        if rng.random() < 0.6:
            world.edit()
    # The rule is not kept by never passing.
    calm_down()
    if any(line.startswith("run ") and line.endswith(":1") for line in project.read("truth").splitlines()):
        # A reference that drifted has passed, and only an edit makes it run again.
        for name in [name for name, (keys, _) in world.steps.items() if "against" in keys]:
            world.set_version(name, 2)
    assert world.run("run", {})
    assert read_merged([Path("run")]).ok


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_that_goes_by_earlier_ones_says_passed_only_if_its_jobs_last_did(project, seed):
    """Each run has a new folder, but the jobs share their files, so they all write down the same name."""
    world = World(rng := random.Random(seed))
    project.write("truth", "")
    latest = None
    for number in range(7):
        world.disturb()
        selection, folder = world.selection(), f"run{number}"
        how = rng.choice(["changed", "changed", "changed", "plain", "failed" if latest else "plain"])
        for path in Path().glob("made *") if how == "plain" else ():
            path.unlink()  # a plain run knows of no earlier one, and takes `skip_if` at its word
        if how == "failed":
            bad = [job.id for job in read_merged([latest]).jobs if job.failed or job.status == "blocked"]
            selection = {"only": [job.id for job in world.matrix().plan() if job.id in bad]}
            if world.run_failed("all", latest, folder):
                assert selection["only"] or not bad
                assert not bad or world.why_not_passed("all", world.plan([selection])) is None
        elif world.run("all", selection, out=folder, changed=how == "changed", jobs=rng.choice([1, 3])):
            assert world.why_not_passed("all", world.plan([selection])) is None
        latest = Path(folder) if Path(folder).exists() else latest
        if rng.random() < 0.6:
            world.edit()
    # The rule is not kept by never passing, nor by never reusing.
    calm_down()
    for path in Path().glob("made *"):
        path.unlink()
    assert world.run("all", {}, out="whole")
    truth = project.read("truth")
    assert world.run("all", {}, out="again", changed=True)
    assert project.read("truth") == truth


@pytest.mark.parametrize("seed", SEEDS)
def test_shards_say_passed_only_if_together_they_are_one_passed_plan(project, seed):
    """Shards run on different machines, so only their plan and their commit have to be the same."""
    world = World(rng := random.Random(seed), possible_places=("command",))
    project.write("truth", "")
    for _ in range(5):
        world.disturb()
        number = rng.choice([1, 2])
        world.run(folder := f"shard{number}", {"shard": (number, 2)})
        if folder in world.selections and read_merged([Path(each) for each in world.selections]).ok:
            plans = {each: world.plan(selections[:1]) for each, selections in world.selections.items()}
            assert {job for plan in plans.values() for job in plan} == world.plan([{}]).keys()
            assert [world.why_not_passed(each, plan) for each, plan in plans.items()] == [None] * len(plans)
        if rng.random() < 0.25:
            world.edit()
