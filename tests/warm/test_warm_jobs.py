"""A job that is forked from a warm process does what it would do cold."""

import os
import subprocess
import sys

import pytest
from support import run_steps
from warm_support import PYTHON, Warm

from tipc import Step
from tipc.execute.leases.queue import HELD_VARIABLE
from tipc.processes.command import TOKEN_VARIABLE


@pytest.fixture
def warm(project, monkeypatch):
    return Warm(project, monkeypatch)


def test_it_starts_as_a_cold_one(warm):
    warm.assert_same_start(PYTHON)


def test_it_ends_as_a_cold_one(warm):
    warm.assert_same_endings(PYTHON)


def test_a_virtual_environment_and_a_pyenv_shim(warm, project, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    [site] = project.root.glob("env/lib/*/site-packages")
    project.write(site / "start.pth", "import os; print('start', os.environ.get('GREETING'))")
    project.write("shims/python", '#!/bin/bash\nprogram=python\nexec "./pyenv" exec "$program" "$@"').chmod(0o755)
    project.write("pyenv", '#!/bin/bash\nshift 2; export SET=shim; exec env/bin/python "$@"').chmod(0o755)
    project.write("job.py", "import heavy, os, sys; print(sys.prefix, sys.executable, os.environ.get('SET'))")
    monkeypatch.setenv("PATH", f"shims:{os.environ['PATH']}")
    commands = ["env/bin/python job.py", "python job.py"] * 2 + ["SET=1 python job.py", "GREETING=1 python job.py"]
    warm.assert_same_as_cold(*commands, imports=4)


def test_only_a_variable_that_the_import_reads_or_sets_needs_another_process(warm, project):
    warm.module("READ = os.getenv('READ'), 'ASKED' in os.environ; os.environ['SET'] = 'import'; os.putenv('C', 'c')")
    project.write("job.py", "import heavy, os; print(heavy.READ, os.getenv('SEED')); os.system('echo $SEED $SET $C')")
    settings = ["SEED=1", "SEED=2", "", "READ=1", "READ=2", "READ=1 SEED=3", "ASKED=", "SET=job", "C=job", "TZ=UTC+1"]
    warm.assert_same_as_cold(*(f"{each} {PYTHON} job.py" for each in settings), imports=7)
    assert warm.remarks[0] == "preload: jobs that differ in READ each need their own warm process"


@pytest.mark.parametrize(
    "code",
    [
        "SEEN = dict(os.environ).get('KNOB')",
        "SEEN = os.popen('echo $KNOB').read()",
        "SEEN = sys.argv[1:]",
        "from sys import argv; SEEN = ' '.join(argv)",
        "import __main__; SEEN = __main__.__file__",
    ],
)
def test_other_ways_for_an_import_to_tell_jobs_apart(warm, project, code):
    warm.module(code)
    for name in "ab":
        project.write(f"{name}.py", "import heavy; print(heavy.SEEN)")
    warm.assert_same_as_cold(*(f"KNOB={name} {PYTHON} {name}.py {name}" for name in "aba"), imports=2)


def test_a_variable_that_a_compiled_library_names_needs_another_process(warm, project):
    """The C library has this name among its strings."""
    project.write("job.py", "import heavy")
    warm.outputs(*(f"{name}={n} {PYTHON} job.py" for name in ("RES_OPTIONS", "MODEL_NAME") for n in (1, 2)))
    assert len(warm.importers()) == 3


def test_a_scripts_own_folder_may_hide_a_module(warm, project):
    warm.module("try: import extra\nexcept ImportError: extra = None")
    warm.module("extra = 'own heavy'", folder="b")
    project.write("c/extra.py", "")
    project.write("e/bisect.py", "print('own bisect')")
    for folder in "abcd":
        project.write(f"{folder}/job.py", "import heavy; print(heavy.extra)")
    project.write("e/job.py", "import bisect")
    warm.assert_same_as_cold(*(f"{PYTHON} {folder}/job.py" for folder in "adbcb"), imports=3)
    assert warm.outputs(f"{PYTHON} e/job.py") == ["own bisect"]


@pytest.mark.parametrize(
    "change",
    [
        "sed -i s/old/new/ lib/heavy.py",
        "echo new > setting",
        "echo \"VALUE = 'new'\" > lib/extra.py",
        "echo \"VALUE = 'new'\" > heavy.py",
    ],
)
def test_a_job_sees_what_an_earlier_one_has_changed(warm, project, change):
    project.write("setting", "")
    warm.module("try: from extra import VALUE\nexcept ImportError: VALUE = open('setting').read() or 'old'")
    project.write("job.py", "import heavy; print(heavy.VALUE)")
    job = f"{PYTHON} -B job.py"
    assert warm.outputs(job, change, job, job) == ["old", "", "new", "new"]


def test_a_module_that_an_earlier_job_installs_is_preloaded_from_then_on(warm, project):
    warm.module("", name="late", folder="source")
    project.write("install.py", "import os; os.rename('source/late.py', 'lib/late.py')")
    project.write("job.py", "import late")
    warm.outputs(f"{PYTHON} install.py", *[f"{PYTHON} job.py"] * 3, preload="late")
    assert len(warm.importers()) == 1


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ("os.environ['READ'] = 'job'", "has another value of READ"),
        ("os.environ.setdefault('SET', 'job')", "has another value of SET"),
        ("sys.path.insert(0, 'other')", "adds a folder with heavy.py"),
        ("os.chdir('other')", "changes its folder"),
        ("random.seed(1)", "uses the generator of random"),
    ],
)
def test_a_script_that_prepares_for_the_import_runs_again_cold(warm, project, first, reason):
    warm.module("""
        import random
        SEEN = os.getenv("READ"), os.environ.setdefault("SET", "import"), os.getcwd(); random.random()
    """)
    warm.module("SEEN = 'other'", folder="other")
    last = "print(random.random())" if "seed" in first else ""
    project.write("job.py", f"import os, random, sys\n{first}\nimport heavy\nprint(heavy.SEEN)\n{last}")
    [cold] = warm.outputs(f"{PYTHON} job.py", preload=())
    jobs = warm.run(*[f"{PYTHON} job.py"] * 2)
    assert [(job.status, job.tail, len(job.warnings)) for job in jobs] == [("passed", cold, 1), ("passed", cold, 0)]
    [remark] = warm.remarks
    assert reason in remark and not jobs[0].flaky


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ("warnings.simplefilter('error')", "turns warnings into errors"),
        ("sys.modules['needed'] = None", "replaces the module needed"),
        ("sys.modules['optional'] = sys", "replaces the module optional"),
        ("sys.path.pop(1)", "takes a folder with heavy.py out of sys.path"),
        (
            "class Hook:\n def find_spec(name, *_): assert name != 'needed'\nsys.meta_path.insert(0, Hook)",
            "hook for needed",
        ),
    ],
)
def test_a_script_that_makes_the_import_fail_does_not_pass(warm, project, first, reason):
    project.write("lib/needed.py", "")
    warm.module("""
        import needed, warnings
        warnings.warn("old", DeprecationWarning)
        try: import optional; optional.absent
        except ImportError: pass
    """)
    project.write("job.py", f"import sys, warnings\n{first}\nimport heavy")
    assert warm.run(f"{PYTHON} job.py")[0].status == "failed" and reason in warm.remarks[0]


def test_a_submodule_is_out_of_sight_until_the_script_imports_it(warm, project):
    for name in ("__init__", "part"):
        project.write(f"lib/package/{name}.py", "")
    warm.module("import package.part")
    warm.module("import package.part", name="later")
    imports = ["import package.part", "from package import part", "import heavy", "import later", ""]
    for number, line in enumerate(imports):
        project.write(f"job{number}.py", f"import package\n{line}\npackage.part")
    jobs = warm.run(*(f"{PYTHON} job{n}.py" for n in range(5)), preload=["package", "heavy", "later"])
    assert [(job.status, len(job.warnings)) for job in jobs] == [("passed", 0)] * 4 + [("failed", 0)]
    assert len(warm.importers()) == 2


def test_a_script_stays_warm_if_the_import_cannot_tell_what_it_changes(warm, project):
    warm.module("""
        import importlib.util; importlib.util.find_spec("colorsys")
        READ = os.getenv("READ"); sys.path.insert(0, "/first"); print("loading")
    """)
    project.write(
        "job.py",
        """
        import colorsys, importlib, os, sys
        os.environ["OTHER"] = "1"; sys.path.append("more")
        heavy = importlib.import_module("heavy")
        os.environ["READ"] = "later"; os.chdir("/")
        import heavy
        print(heavy.READ, sys.path)
        """,
    )
    project.write("without.py", "import sys; print(sys.path)")
    warm.assert_same_as_cold(f"{PYTHON} job.py", f"{PYTHON} without.py", f"{PYTHON} job.py", imports=1)


def test_a_preloaded_module_may_import_another(warm, project):
    warm.module("print('heavy', os.getenv('READ'))")
    warm.module("import heavy; print('plain')", name="plain")
    warm.module("os.environ['READ'] = '1'; import heavy", name="setter")
    for name in ("plain", "setter"):
        project.write(f"use_{name}.py", f"import {name}")
    assert warm.outputs(f"{PYTHON} use_plain.py", preload=["heavy", "plain"]) == ["heavy None\nplain"]
    assert warm.run(f"{PYTHON} use_setter.py", preload=["heavy", "setter"])[0].tail == "heavy 1"
    assert "setter sets READ for heavy, but is preloaded after it" in warm.remarks[0]


@pytest.mark.parametrize(("seed", "kinds"), [("", 3), ("7", 1)])
def test_generators_are_fresh_unless_the_import_gave_them_a_seed(warm, project, seed, kinds):
    warm.module(f"import random; random.seed({seed}); own = random.Random({seed})")
    project.write("job.py", "import heavy, random; print(random.random(), heavy.own.random())")
    columns = zip(*map(str.split, warm.outputs(*[f"{PYTHON} job.py"] * 3)), strict=True)
    assert ([len(set(column)) for column in columns], len(warm.importers())) == ([kinds, kinds], 1)


def test_an_object_of_the_import_is_finalised_in_each_job(warm, project):
    warm.module("class Last:\n def __del__(self): os.write(1, b'last')\nlast = Last(); last.itself = last")
    project.write("job.py", "import heavy")
    assert (warm.outputs(*[f"{PYTHON} job.py"] * 2), len(warm.importers())) == (["last", "last"], 1)


def test_workers_of_multiprocessing(warm, project):
    project.write(
        "job.py",
        """
        import heavy, multiprocessing
        def square(n): return n * n
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(square, [2, 3]))
        """,
    )
    assert warm.outputs(f"{PYTHON} job.py", f"{PYTHON} -m job") == ["[4, 9]\n[4, 9]"] * 2
    assert len(warm.importers()) == 3  # the spawned workers are new processes


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("kept = open('dev/nvidia0')", "opens the GPU driver"),
        ("kept = open('log', 'w')", "log open, which the jobs would share"),
        ("import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()", "a thread"),
        ("os.system('setsid sleep 600 >/dev/null 2>&1 &')", "leaves a process running"),
        ("import mmap; kept = mmap.mmap(-1, 8)", "shared memory"),
        ("import tempfile; kept = tempfile.TemporaryDirectory()", "temporary file or folder"),
        ("os.chdir('/')", "changes the working folder"),
        ("if len(open('imports').readlines()) == 1: 1 / 0", "ZeroDivisionError"),
        ("if len(open('imports').readlines()) == 1: os.abort()", "Python ended while importing heavy"),
    ],
)
def test_an_import_that_cannot_be_shared_is_tried_once(warm, project, code, reason):
    project.write("dev/nvidia0", "")
    warm.module(code)
    project.write("job.py", "import heavy; print('ran')")
    assert warm.outputs(*[f"{PYTHON} job.py"] * 2, jobs=2) == ["ran", "ran"]
    [remark] = warm.remarks
    assert "start cold" in remark and reason in remark and len(warm.importers()) == 3


def test_a_job_that_fails_only_warm_is_flaky(warm, project):
    warm.module("PID = os.getpid()")
    project.write("job.py", "import heavy, os; assert heavy.PID == os.getpid()")
    [job] = warm.run(Step(f"{PYTHON} job.py"))
    assert job.flaky and "a warm one had failed" in job.warnings[0]


@pytest.mark.parametrize(
    ("code", "keys", "runs"),
    [
        ("sys.exit(1)", {"retries": 1}, 3),
        ("print('bad')", {"fail_on": "bad"}, 1),
        ("import time; time.sleep(60)", {"timeout": 2}, 1),
    ],
)
def test_only_an_exit_status_is_confirmed_cold_and_that_costs_no_retry(warm, project, code, keys, runs):
    project.write("job.py", f"import heavy, sys; print(1, file=open('starts', 'a'), flush=True); {code}")
    [job] = warm.run(Step(f"{PYTHON} job.py", **keys))
    assert (job.failed, job.attempts, len(project.read("starts").split())) == (True, runs, runs)


def test_a_variant_that_differs_only_warm_fails(warm, project):
    warm.module("PID = os.getpid()")
    project.write(
        "job.py",
        """
        import heavy, os, sys, time
        open(sys.argv[1], "w").close()
        if sys.argv[1] == "slow":
            while not os.path.exists("quick"): time.sleep(0.01)
            time.sleep(0.5)
        print("score:", 1 + (sys.argv[1] == "quick" and heavy.PID != os.getpid()))
        """,
    )
    step = Step(
        f"{PYTHON} job.py {{{{ x }}}}", against={"x": "slow"}, metrics={"score": {"label": "score", "within": 0}}
    )
    variant = run_steps({"s": step}, {"x": ["slow", "quick"]}, preload="heavy", jobs=2).jobs[1]
    assert (variant.status, variant.attempts) == ("failed", 1)


BOOKKEEPING = """
    import heavy, os, subprocess, sys
    for name in sys.argv[1:]:
        assert heavy.ENV[name] == os.environ[name] == subprocess.getoutput(f"printenv {name}")
    assert os.path.exists(os.path.join(os.environ["TIPC_LEASES"], os.environ[sys.argv[1]]))
    print(*(heavy.ENV[name] for name in ["CUDA_VISIBLE_DEVICES", *sys.argv[1:]]))
"""


@pytest.mark.parametrize("cards", ["3", "3,5"])
def test_jobs_on_the_same_cards_share_a_process_and_have_their_own_bookkeeping(warm, project, cards):
    warm.module("ENV = os.environ.copy()")
    project.write("job.py", BOOKKEEPING)
    steps = [Step(f"{PYTHON} job.py {HELD_VARIABLE} {TOKEN_VARIABLE}", gpu_count=1)] * 5
    seen, leases, tokens = zip(*map(str.split, warm.outputs(*steps, gpus=cards)), strict=True)
    assert set(seen) == set(cards.split(",")) and len(set(leases)) == len(set(tokens)) == 5
    assert (len(warm.importers()), warm.remarks) == (len(set(seen)), [])


def test_the_warm_processes_of_two_cards_start_together(warm, project):
    warm.module("""
        import time
        while len(open("imports").readlines()) < 2:
            time.sleep(0.01)
    """)
    project.write("job.py", "import heavy")
    warm.outputs(*[Step(f"{PYTHON} job.py", gpu_count=1)] * 2, gpus="0,1", timeout=10)
    assert (len(warm.importers()), warm.remarks) == (2, [])


@pytest.mark.parametrize("name", [HELD_VARIABLE, TOKEN_VARIABLE])
def test_an_import_that_asks_for_the_bookkeeping_by_name_is_not_shared(warm, project, name):
    warm.module(f"dict(os.environ); value = os.environ[{name!r}]")
    project.write("job.py", f"import heavy, os; assert heavy.value == os.environ[{name!r}]")
    warm.outputs(*[Step(f"{PYTHON} job.py", gpu_count=1)] * 2, gpus="0")
    assert f"reads {name}" in warm.remarks[0]


def test_tipc_inside_a_warm_job_does_not_wait_for_that_jobs_card(warm, project):
    warm.module("ENV = dict(os.environ)")
    project.write("inner.toml", 'steps.s = { run = "true", gpu_count = 1 }')
    inner = "[sys.executable, '-m', 'tipc', 'run', 'inner.toml', '--gpus', '0']"
    project.write("job.py", f"import heavy, subprocess, sys; subprocess.run({inner}, env=heavy.ENV, check=True)")
    warm.outputs(*[Step(f"{PYTHON} job.py", gpu_count=1)] * 2, gpus="0", timeout=60)
    assert len(warm.importers()) == 1
