"""`--changed`, `--failed`, and the files that count for `--resume`."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import is_alive, run_steps, wait_until

import tipc
from tipc import Step

MATRIX = """
    axes.model = ["a", "b"]
    [steps.train]
    over = ["model"]
    run = "bash train.sh {{ model }}.yaml {{ job.dir }}/weights"
    inputs = ["src/**/*.py"]
    creates = "{{ job.dir }}/weights"
    [steps.infer]
    needs = ["train"]
    run = "bash infer.sh {{ needs.train.dir }}/weights"
    inputs = ["data"]
"""


@pytest.fixture
def models(project):
    project.write("m.toml", MATRIX)
    project.write("train.sh", 'cat "$1" > "$2"; ! grep -q broken "$1"\n')
    project.write("infer.sh", 'cat "$1"\n')
    for name in ("a.yaml", "b.yaml", "src/net/layers.py", "data/x.csv"):
        project.write(name, f"{name}\n")
    return project


def ran(results):
    return [job.id.removeprefix("m:") for job in results.jobs if job.attempts and not job.reused]


def changed(**options):
    return ran(tipc.run(tipc.load("m.toml"), changed=True, **options))


EVERYTHING = ["train:model=a", "infer:model=a", "train:model=b", "infer:model=b"]


def test_only_what_changed_runs_again(models):
    assert changed() == EVERYTHING
    models.write("src/net/layers.py", "src/net/layers.py\n")  # saved again, with the same content
    assert changed() == []
    models.write("b.yaml", "edited\n")
    assert changed() == EVERYTHING[2:]
    models.write("src/new.py", "")
    assert changed() == EVERYTHING
    Path("data/x.csv").rename("data/y.csv")
    assert changed() == EVERYTHING[1::2]
    models.write("m.toml", MATRIX.replace("bash infer.sh", "sh infer.sh"))
    assert changed() == EVERYTHING[1::2]


def test_a_job_reads_from_the_folder_in_which_a_reused_one_ran(models):
    changed()
    changed()
    models.write("infer.sh", 'echo again; cat "$1"\n')
    results = tipc.run(tipc.load("m.toml"), changed=True)
    assert ran(results) == EVERYTHING[1::2]
    assert [job.tail for job in results.jobs[1::2]] == ["again\na.yaml", "again\nb.yaml"]
    shutil.rmtree(".tipc/runs")
    assert changed() == EVERYTHING


def test_a_reused_result_never_looks_fresh_and_the_plan_says_why(models):
    models.tipc("run", "m.toml", "--out", "first")
    models.write("a.yaml", "edited\n")
    why = {job["id"]: job["why"] for job in models.plan("m.toml", "--changed")}
    assert why == {
        "m:train:model=a": "a.yaml has changed",
        "m:infer:model=a": "it follows m:train:model=a, which runs again",
    }
    assert "2 ran, 2 reused" in models.tipc("run", "m.toml", "--changed", "--out", "run").stdout.splitlines()[-1]
    assert [line["reused"] for line in models.finished().values()] == [False, False, True, True]
    assert models.tipc("log", "m:infer:model=b", "run").stdout == "b.yaml\n"
    (job,) = json.loads(models.tipc("history", "m:infer:model=b", "--format", "json").stdout)["jobs"]
    assert len(job["results"]) == 1
    assert "0 ran, 4 reused" in models.tipc("run", "m.toml", "--resume").stdout


def test_only_the_last_result_counts_and_only_after_what_it_needs(models):
    changed()
    models.write("a.yaml", "broken\n")
    assert changed() == ["train:model=a"]
    models.write("a.yaml", "a.yaml\n")
    assert changed() == EVERYTHING[:2]
    tipc.run(tipc.load("m.toml"), only="m:train:model=b")
    assert changed() == ["infer:model=b"]


def test_a_job_runs_if_what_it_creates_was_changed_but_not_if_it_was_added_to(project):
    project.write("in", "")
    steps = {"make": Step("mkdir -p out; echo 1 > out/a", creates="out", inputs="in")}
    steps["add"] = Step("sleep 0.05; touch out/b", needs=["make"], inputs="in")
    run_steps(steps)
    assert ran(run_steps(steps, changed=True)) == []
    project.write("out/a", "2\n")
    assert ran(run_steps(steps, changed=True)) == ["make", "add"]


def test_modes_are_never_mixed(project):
    project.write("in", "")
    matrix = tipc.Matrix("m", modes=["lite", "whole"], steps={"s": Step("true", inputs="in")})
    assert [ran(tipc.run(matrix, mode, changed=True)) for mode in ("lite", "whole", "lite")] == [["s"], ["s"], []]


@pytest.mark.parametrize("between", ["a", "b"])
def test_a_job_does_not_run_on_what_its_need_made_in_another_mode(project, between):
    steps = 'steps.train.run = "echo {{ mode }} > model"\nsteps.infer = { needs = ["train"], run = "bash infer.sh" }'
    project.write("m.toml", f'modes = ["a", "b"]\n{steps}')
    project.write("infer.sh", "cat model > used\n")
    for mode in ("a", between):
        project.tipc("run", "m.toml", mode, "--inputs", "m.toml")
    assert "0 ran, 2 reused" in project.tipc("run", "m.toml", "a", "--inputs", "m.toml", "--changed").stdout
    project.write("infer.sh", "cp model used\n")
    done = project.tipc("run", "m.toml", "a", "--inputs", "m.toml", "--changed")
    assert (project.read("used"), "1 ran, 1 reused" in done.stdout) == ("a\n", between == "a")


def test_a_file_that_was_edited_while_the_job_ran_is_in_doubt(project):
    project.write("in", "1")
    steps = {"s": Step(f"{sys.executable} -c \"open('in', 'w').write('2')\"", inputs="in")}
    run_steps(steps)
    project.write("in", "1")
    assert ran(run_steps(steps, changed=True)) == ["s"]


@pytest.mark.parametrize("is_folder_removed", [False, True])
def test_a_killed_run_is_not_forgotten(project, is_folder_removed):
    project.write("m.toml", '[steps.s]\ninputs = "m.toml"\nrun = "test ! -e slow || { echo $$ > up; exec sleep 60; }"')
    project.tipc("run", "m.toml")
    project.write("slow", "")
    process = project.start("run", "m.toml", "--out", "killed")
    job = int(project.wait_for_line("up"))
    process.kill()
    process.communicate()
    wait_until(lambda: not is_alive(job))
    Path("slow").unlink()
    if is_folder_removed:
        shutil.rmtree("killed")
    assert changed() == ["s"]
    assert changed() == []


def test_a_pattern_that_matches_nothing_is_an_error_unless_a_job_creates_it(project):
    with pytest.raises(tipc.TipcError, match=r"`inputs` of m:s: no file matches 'scr/\*.py'"):
        run_steps({"s": Step("true", inputs="scr/*.py")})
    with pytest.raises(tipc.TipcError, match="--inputs: no file matches"):
        run_steps({"s": Step("true")}, inputs="nothing")
    assert not Path(".tipc").exists()
    make = Step("mkdir -p gen; touch gen/x.py", creates="gen")
    assert run_steps({"make": make, "s": Step("true", needs=["make"], inputs="gen/*.py")}).ok


def test_a_set_up_runs_again_if_a_clean_up_has_undone_it(project):
    for name in ("a", "b"):
        project.write(name, "")
    steps = {
        "up": Step("touch data", inputs="a"),
        "test": Step("test -e data", needs=["up"], inputs="b"),
        "down": Step("rm data", after=["test"], always=True, inputs="a"),
    }
    run_steps(steps)
    assert ran(run_steps(steps, changed=True)) == []
    project.write("b", "edited")
    results = run_steps(steps, changed=True)
    assert (ran(results), results.ok) == (["up", "test", "down"], True)


def test_a_service_starts_only_for_clients_that_run(project):
    for name in ("serve.sh", "a.sh", "b.sh"):
        project.write(name, "exec sleep 60\n" if name == "serve.sh" else "")
    steps = {
        "server": Step("bash serve.sh", ready="true", over=[]),
        "client": Step("bash {{ c }}.sh", over=["c"], needs=["server"]),
    }

    def again():
        return ran(run_steps(steps, {"c": ["a", "b"]}, changed=True, inputs="keep"))

    project.write("keep", "")
    assert len(again()) == 3
    assert again() == []
    project.write("b.sh", "true\n")
    assert again() == ["server", "client:c=b"]
    assert again() == []
    project.write("serve.sh", "exec sleep 61\n")
    assert len(again()) == 3


def test_resuming_notices_an_edited_script_but_not_a_jobs_own_results(project):
    project.write("job.py", "import sys, time; print(time.time(), file=open(sys.argv[1], 'a'))\n")
    project.write("times.json", "")
    steps = {"s": Step(f"{sys.executable} job.py times.json")}
    assert ran(run_steps(steps, out="run")) == ["s"]
    assert ran(run_steps(steps, resume="run")) == []
    project.write("job.py", "raise SystemExit(1)\n")
    assert not run_steps(steps, resume="run").ok


def test_failed_runs_the_failures_and_their_needs_in_a_new_folder(models):
    models.write("b.yaml", "broken\n")
    models.tipc("run", "m.toml", "--out", "night", status=1)
    before = {path: path.read_bytes() for path in Path("night").rglob("*") if path.is_file()}
    models.write("b.yaml", "mended\n")
    models.tipc("run", "m.toml", "--failed", "--out", "run")
    assert models.statuses() == {"m:train:model=b": "passed", "m:infer:model=b": "passed"}
    assert {path: path.read_bytes() for path in Path("night").rglob("*") if path.is_file()} == before
    assert "no failed job is left" in models.tipc("run", "--failed", "m.toml").stderr
    models.write("m.toml", MATRIX.replace('"b"', '"c"'))
    assert "cannot run, not being planned" in models.tipc("run", "m.toml", "--failed", "night", status=2).stderr


def test_failed_does_not_take_leftovers_for_finished_work_nor_an_unfinished_run_for_a_pass(project):
    project.write("m.toml", '[steps.s]\nrun = "touch made; false"\nskip_if = "test -e made"')
    project.tipc("run", "m.toml", "--out", "run", status=1)
    project.tipc("run", "m.toml", "--failed", "run", status=1)
    project.write("run/results.jsonl", project.read("run/results.jsonl").splitlines()[0] + "\n")
    assert "never ended" in project.tipc("run", "m.toml", "--failed", "run", status=2).stderr


def test_failed_takes_all_the_failures_of_a_shard(project):
    project.write("m.toml", 'axes.n = [1, 2, 3, 4]\nsteps.s = { over = ["n"], run = "false" }')
    project.tipc("run", "m.toml", "--shard", "1/2", "--out", "run", status=1)
    again = project.plan("m.toml", "--shard", "1/2", "--failed", "run")
    assert [job["id"] for job in again] == list(project.statuses()) == ["m:s:n=1", "m:s:n=3"]


def test_failed_runs_a_failed_service_with_the_clients_that_made_it_fail(project):
    project.write(
        "m.toml",
        """
        [steps.server]
        run = "until rm request; do sleep 0.02; done; echo ERROR; touch answer; sleep 60"
        ready = "true"
        fail_on = ["ERROR"]
        [steps.client]
        needs = ["server"]
        run = "touch request; until rm answer; do sleep 0.02; done"
        """,
    )
    project.tipc("run", "m.toml", status=1)
    project.tipc("run", "m.toml", "--failed", "--out", "run", status=1)
    assert project.statuses() == {"m:server": "failed", "m:client": "passed"}


@pytest.mark.parametrize("way", [{"changed": True}, {"out": "run", "resume": True}])
@pytest.mark.parametrize("form", ["EDIT", "cp c.yaml saved; EDIT; mv saved c.yaml"])
def test_a_config_that_jobs_edit_in_place_counts_when_the_user_edits_it(project, way, form):
    project.write("keep", "")
    project.write("c.yaml", "n: 0\nrate: 1\n")
    edit = "sed -i 's/^n.*/n: {{ n }}/' c.yaml; cat c.yaml; test ! -e fail{{ n }}"
    steps = {"s": Step(form.replace("EDIT", edit), inputs="keep")}

    def again(**options):
        return [name[-1] for name in ran(run_steps(steps, {"n": [1, 2, 3]}, **way, **options))]

    project.switch("fail2")
    assert again() == ["1", "2", "3"]
    assert again() == ["2"]
    Path("fail2").rmdir()
    assert again() == ["2"]
    assert again() == []
    project.write("c.yaml", project.read("c.yaml").replace("rate: 1", "rate: 2"))
    assert again(only="m:s:n=2") == ["2"]
    assert again() == ["1", "3"]
    assert again() == []


@pytest.mark.parametrize("words", ["--out r.yaml", "--to large.json"])
def test_resuming_leaves_out_jobs_that_write_the_same_file_in_turn(project, words):
    project.write("job.sh", 'echo "$1" > "$3"')
    project.write(words.split()[1], "1\n")  # from an earlier run, and just what the first job will write
    steps = {"s": Step("bash job.sh {{ n }} " + words)}
    run_steps(steps, {"n": [1, 2]}, out="run")
    assert ran(run_steps(steps, {"n": [1, 2]}, resume="run")) == []


@pytest.mark.parametrize(("words", "name"), [("--held-out split.json", "split.json"), ("local.yaml", "local.yaml")])
def test_a_file_counts_that_only_looks_like_an_output_or_was_missing(project, words, name):
    project.write("split.json", "1")
    steps = {"s": Step(f"true {words}")}
    run_steps(steps, out="run")
    assert ran(run_steps(steps, resume="run")) == []
    project.write(name, "2")
    assert ran(run_steps(steps, resume="run")) == ["s"]


def test_an_input_may_lie_in_the_folder_of_a_step_with_a_dash(project):
    path = "{{ needs['make-it'].dir }}/a.json"
    steps = {"make-it": Step("touch {{ job.dir }}/a.json"), "use": Step(f"cat {path}", needs=["make-it"], inputs=path)}
    assert run_steps(steps).ok


@pytest.mark.parametrize(("log", "gone"), [(None, ["out", ".tipc/runs"]), ("out/{{ job.id }}.log", ["out"])])
def test_a_needed_job_runs_again_where_what_it_made_may_be_gone(project, log, gone):
    for name in ("keep", "data"):
        project.write(name, "")
    # The commands do not name `out`, or its removal alone would make them run again.
    project.write("make", "mkdir -p out"), project.write("use", "ls out")
    steps = {
        "train": Step("sh < make", log=log, inputs="keep"),
        "export": Step("sh < use", needs=["train"], log=log, inputs="keep"),
        "infer": Step("sh < use", needs=["export"], inputs="data"),
    }
    run_steps(steps)
    for folder in gone:
        shutil.rmtree(folder)
    assert ran(run_steps(steps, changed=True)) == []
    project.write("data", "edited")
    results = run_steps(steps, changed=True)
    assert (ran(results), results.ok) == (["train", "export", "infer"], True)


def test_a_pass_is_not_reused_under_a_time_limit_that_it_broke(project):
    project.write("in", "")
    steps = {"s": Step("sleep 0.3", inputs="in", timeout=0.1)}
    run_steps(steps, timeout=60)
    assert ran(run_steps(steps, changed=True, timeout=30)) == []
    assert run_steps(steps, changed=True).jobs[0].status == "timeout"


def test_a_dry_run_goes_by_the_time_limit_of_the_real_one(project):
    project.write("m.toml", 'steps.s = { run = "sleep 0.3", inputs = "m.toml" }')
    project.tipc("run", "m.toml")
    assert project.tipc("run", "m.toml", "--changed", "--dry-run").stdout == ""
    assert "time limit" in project.tipc("run", "m.toml", "--changed", "--dry-run", "--timeout", 0.1).stdout


@pytest.mark.parametrize("jobs", [1, 4])
def test_an_always_job_runs_again_after_another_however_many_run_at_once(project, jobs):
    project.write("in", "")
    always = Step("true", inputs="in", always=True)
    steps = {"first": always, "work": Step("true"), "last": always}
    run_steps(steps)
    project.write("edit", "")
    assert ran(run_steps(steps, changed=True, jobs=jobs)) == ["work", "last"]
