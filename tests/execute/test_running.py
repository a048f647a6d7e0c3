"""`tipc run` with real processes."""

import shlex
import subprocess
import sys

import pytest
from support import TIPC

import tipc
from tipc import Matrix, Step

# Fails if another job holds one of the folders named in its arguments.
HOLD = 'names=$(echo held{0} | sed "s/,/ held/g"); mkdir $names; sleep 0.05; rmdir $names'
# Passes only if {0} jobs reach it together.
MEET = "touch at$$; until [ $(ls at* | wc -l) -ge {0} ]; do sleep 0.01; done"


def run(steps, axes=None, **options):
    return tipc.run(Matrix("m", axes=axes or {}, steps=steps), **options)


def outcomes(results):
    return {job.id.removeprefix("m:"): job.status for job in results.jobs}


def output(results, index=0):
    return (results.folder / results.jobs[index].log).read_text()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("false | cat", 1),
        ("false; true", 1),
        ("no_such_program", 127),
        ("./script", 4),
        ("./data", 126),
        ("exit 3", 3),
        ("kill -SEGV $$", 139),
        ("cat", 0),
        ("setsid false", 1),
        ("A=1 printenv A", 0),
        ("time true", 0),
        ("yes | head -1 || test $? = 141", 0),
    ],
)
def test_commands_mean_what_bash_makes_of_them(project, command, code):
    project.write("script", "exit 4").chmod(0o755)
    project.write("data", "")
    results = run({"s": Step(command)})
    assert (results.jobs[0].exit_code, results.ok) == (code, code == 0)


def test_the_log_holds_both_streams_in_order(project):
    assert output(run({"s": Step("echo a; echo b > /dev/stderr; echo c")})) == "a\nb\nc\n"


def test_cwd_and_the_paths_of_a_step_go_together(project):
    (project.root / "sub").mkdir()
    results = run(
        {
            "s": Step("printenv PWD | tee made", cwd="sub", creates="made", log="logs/copy"),
            "t": Step("true", cwd="gone"),
        }
    )
    assert project.read("sub/logs/copy") == f"{project.root}/sub\n"
    assert [job.reason for job in results.jobs] == ["", "cannot start in gone: No such file or directory"]


def test_a_failure_blocks_what_needs_it_and_nothing_else(project):
    steps = {
        "train": Step("test {{ a }} = 1"),
        "export": Step("true", needs=["train"]),
        "infer": Step("true", needs=["export"]),
        "tidy": Step("true", after=["infer"]),
    }
    results = run(steps, {"a": [1, 2]}, jobs=3)
    assert list(outcomes(results).values()) == ["passed"] * 3 + ["failed", "blocked", "blocked", "passed"]
    assert [job.id for job in results.failed] == ["m:train:a=2"]
    assert results.jobs[5].reason == "needs m:train:a=2, which failed"


def test_an_allowed_failure_blocks_its_dependents_and_the_run_passes(project):
    steps = {"try": Step("false", allow_failure=True), "use": Step("true", needs=["try"]), "other": Step("true")}
    results = run(steps, fail_fast=True)
    assert (results.ok, outcomes(results)) == (True, {"try": "failed", "use": "blocked", "other": "passed"})


def test_retries_show_as_flaky_and_keep_each_log(project):
    command = "echo x >> tries; cat tries; test $(wc -l < tries) = 3"
    results = run({"s": Step(command, retries=5), "t": Step("false", retries=1)})
    assert [(job.status, job.attempts, job.flaky) for job in results.jobs] == [
        ("passed", 3, True),
        ("failed", 2, False),
    ]
    assert output(results) == "x\n" * 3
    assert len(list(results.folder.glob("logs/*"))) == 5
    assert run({"t": Step("false", retries=3)}, retries=0).jobs[0].attempts == 1


def test_the_timeout_option_overrides_the_steps(project):
    assert run({"s": Step("sleep 0.3", timeout=0.01)}, timeout=60).ok
    [job] = run({"s": Step("trap 'exit 0' TERM; sleep 60", timeout=0.2, retries=1)}).failed
    assert (job.status, job.attempts) == ("timeout", 2)


def test_fail_fast_ends_the_rest_but_not_what_always_runs(project):
    steps = {
        "slow": Step("sleep 60"),
        "bad": Step("false"),
        "needy": Step("true", needs=["bad"]),
        "late": Step("true"),
        "tidy": Step("true", after=["slow"], always=True),
    }
    expected = {"slow": "cancelled", "bad": "failed", "needy": "blocked", "late": "cancelled", "tidy": "passed"}
    assert outcomes(run(steps, jobs=2, fail_fast=True)) == expected


def test_jobs_run_together_each_with_its_own_port_and_folder(project):
    serve = (
        "import socket, os; s = socket.create_server(('127.0.0.1', {{ job.port }})); os.system('"
        + MEET.format(4)
        + "')"
    )
    command = "mkdir {{ job.dir }}/mine; " + shlex.join([sys.executable, "-c", serve])
    assert run({"s": Step(command, timeout=60)}, {"a": range(4)}, jobs=4).ok


def test_locks_and_named_cards_make_jobs_take_turns(project):
    assert run({"s": Step(HOLD.format("{{ a % 2 }}"), lock="{{ a % 2 }}")}, {"a": range(8)}, jobs=8).ok
    axes = {"a": range(3), "g": ["0", "1", "0,1"]}
    results = run({"s": Step(HOLD.format("$CUDA_VISIBLE_DEVICES"), gpus="{{ g }}")}, axes, jobs=8)
    assert results.ok
    assert all(",".join(job.gpus) == job.params["g"] for job in results.jobs)
    assert not run({"s": Step(HOLD.format("x"))}, {"a": range(8)}, jobs=8).ok


def test_the_pool_leases_each_card_to_one_job_and_is_filled(project):
    command = "test $CUDA_VISIBLE_DEVICES = {{ job.gpus }}; echo {{ g }}; " + HOLD.format("{{ job.gpus }}")
    results = run({"s": Step(command, gpus="{{ g }}")}, {"a": range(4), "g": ["0", "0,1", "0,1,2"]}, gpus="4,5,6")
    assert results.ok
    assert all(set(job.gpus) <= set("456") and len(job.gpus) == len(job.params["g"].split(",")) for job in results.jobs)
    assert run({"s": Step(MEET.format(3), gpus=0, timeout=60)}, {"a": range(3)}, gpus=[4, 5, 6]).ok


def test_an_inherited_list_of_cards_is_the_default_pool(project, monkeypatch):
    show = "echo [$CUDA_VISIBLE_DEVICES]"
    steps = {
        "one": Step(show, gpus=0),
        "chosen": Step(show, gpus="7"),
        "none": Step(show, gpus=-1),
        "silent": Step(show),
    }
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "6,7")
    assert [job.tail for job in run(steps).jobs] == ["[6]", "[7]", "[]", "[6,7]"]
    assert [job.tail for job in run(steps, gpus="all").jobs] == ["[6]", "[7]", "[]", "[]"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(tipc.TipcError, match="inherited CUDA_VISIBLE_DEVICES has 0"):
        run(steps)


def test_a_job_wider_than_the_pool_is_refused_before_anything_runs(project):
    with pytest.raises(tipc.TipcError, match="m:wide needs 3 cards, but the pool has 2"):
        run({"first": Step("touch ran"), "wide": Step("true", gpus="0,1,2")}, gpus="0,1")
    assert not list(project.root.iterdir())


def test_gpus_all_asks_the_driver(project):
    project.write("m.toml", '[steps.s]\ngpus = "0,1,2"\nrun = "true"')
    library = "class NVMLError(Exception): ...\nnvmlInit = nvmlShutdown = lambda: None\nnvmlDeviceGetCount = lambda: 3"
    project.write("stand_in/pynvml.py", library)
    project.tipc("run", "m.toml", "--gpus", "all", "--out", "run", env={"PYTHONPATH": "stand_in"})
    assert project.journal()[0]["pool"] == ["0", "1", "2"]


def test_gpus_all_with_the_real_library_gives_a_pool_or_a_reason(project):
    project.write("m.toml", '[steps.s]\ngpus = 0\nrun = "true"')
    done = project.tipc("run", "m.toml", "--gpus", "all", status=None)
    assert (done.returncode, "on cards 0" in done.stderr) == (0, True) or "cannot ask the NVIDIA driver" in done.stderr


def test_the_journal_keeps_its_contract_and_no_inherited_variable(project):
    project.write("m.toml", '[axes]\nv = [3.10]\n[env]\nCOPY = "$SECRET"\n[steps.s]\nrun = "echo hi"')
    project.tipc("run", "m.toml", "--out", "run", env={"SECRET": "hunter2"})
    assert project.journal()[0]["format"] == 2
    line = project.finished()["m:s:v=3.10"]
    expected = {
        "step": "s",
        "params": {"v": 3.1},
        "command": "echo hi",
        "status": "passed",
        "exit_code": 0,
        "attempts": 1,
    }
    assert line.items() >= {**expected, "metrics": {}}.items()
    assert line["seconds"] > 0
    assert project.read(f"run/{line['log']}") == "hi\n"
    assert "hunter2" not in project.read("run/results.jsonl")


def test_the_command_that_a_failure_comes_with_reruns_just_that_job(project):
    project.write(
        "m.toml", '[vars]\nx = "a"\n[axes]\nv = ["it\'s", "b c"]\n[steps.s]\nrun = "echo {{ x }}{{ v }} >> ran; false"'
    )
    done = project.tipc("run", "m.toml", "--set", "x=$y ", "--out", "run", status=1)
    rerun = next(iter(project.finished().values()))["rerun"]
    assert rerun in done.stdout
    (project.root / "ran").unlink()
    project.tipc(*shlex.split(rerun)[1:], status=1)
    assert project.read("ran") == "$y it's\n"


def peak_memory(project, command):
    project.write("m.toml", f"[steps.s]\nrun = '{command}'\nfail_on = 'never'\nmetrics.a.pattern = 'a=(1)'")
    # A process inherits the peak of the one that starts it, so that must not be pytest, which is larger than tipc.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, *TIPC, "run", "m.toml"]))


def test_one_endless_line_does_not_grow_memory(project):
    line = 'head -c {} /dev/zero | tr "\\0" x'
    assert peak_memory(project, line.format("40M")) < 1.3 * peak_memory(project, line.format("8M"))


@pytest.mark.parametrize(
    ("setting", "jobs"), [("trap '' CHLD", 4), ("ulimit -Sn 60", 40), ("exec >&-", 4), ("exec <&- 2>&-", 4)]
)
def test_an_odd_inheritance_changes_no_result(project, setting, jobs):
    project.write("m.toml", f'axes.n = {list(range(jobs))}\nsteps.s.run = "echo out; sleep 0.5; exit {{{{ n % 2 }}}}"')
    command = shlex.join([*TIPC, "run", "m.toml", "-j", "40", "--out", "run"])
    assert subprocess.run(["bash", "-c", f"{setting}; exec {command}"], capture_output=True).returncode == 1
    assert [(job["exit_code"], job["tail"]) for job in project.finished().values()].count((1, "out")) == jobs / 2


def test_a_jobs_folder_suits_options_of_the_form_name_equals_value(project):
    project.write("m.toml", "axes.m = ['a,b+c']\nsteps.s.run = 'basename {{ job.dir }}'")
    assert project.tipc("run", "m.toml").stdout.startswith("m_s_m_a_b_c-")
