import json
import os
import signal
import subprocess

import pytest
from repositories import commit, git
from support import wait_until

import tipc

# Each call is 1% slower than the one before, whichever side makes it.
BENCH = """
. ./speeds.sh
echo "$side $1 $CUDA_VISIBLE_DEVICES" >> "$CALLS"
echo "ms: $(( $1 * (100 + $(wc -l < "$CALLS")) )).0"
"""
MATRIX = """
[axes]
m = ["a", "b"]
[steps.s]
run = "bash bench.sh {{ m }}"
metrics.ms = { label = "ms", better = "lower" }
"""


@pytest.fixture
def main(project):
    return commit(project, {"m.toml": MATRIX, "bench.sh": BENCH, "speeds.sh": "side=old a=100 b=100"})


def ab(project, *words, status=0):
    return json.loads(project.tipc("ab", "main", "m.toml", *words, "--format", "json", status=status).stdout)


def ids(rows):
    return [row["id"] for row in rows]


def test_a_slowdown_is_found_with_its_interval_despite_the_drift(project, main):
    project.write("speeds.sh", "side=new a=100 b=130")
    found = ab(project, status=1)
    [worse], [group] = found["worse"], found["groups"]
    assert (worse["id"], ids(found["unchanged"])) == ("m:s:m=b", ["m:s:m=a"])
    assert 0.2 < worse["interval"][0] < 0.3 < worse["interval"][1] < 0.4
    assert worse["rounds"] < 10
    assert (group["values"], group["last_good"]["commit"], group["first_bad"]["dirty"]) == ({"m": ["b"]}, main, True)


def test_the_sides_take_turns_on_the_same_card(project, main, calls):
    project.write("m.toml", MATRIX + "gpu_count = 1\n")
    project.write("speeds.sh", "side=new a=100 b=100")
    ab(project, "--gpus", "2,3", "--where", "m == 'a'")
    assert calls()[:4] == ["old a 2", "new a 2", "new a 2", "old a 2"]
    ab(project, "--gpus", "2,3", "-j", "2")
    assert set(calls()[:8]) == {"old a 2", "new a 2", "old b 3", "new b 3"}


def test_the_checkout_and_the_history_are_left_alone(project, main, outside):
    project.write("speeds.sh", "side=new a=70 b=100")
    assert ids(ab(project)["better"]) == ["m:s:m=a"]
    assert git(project, "status", "--short", "--ignored") == "M speeds.sh"
    assert not list((outside / "worktrees").iterdir())


def test_a_change_within_the_tolerance_passes(project, main):
    project.write("speeds.sh", "side=new a=100 b=110")
    assert ids(ab(project, status=1)["worse"]) == ["m:s:m=b"]
    assert ids(ab(project, "--tolerance", "ms=20%")["unchanged"]) == ["m:s:m=a", "m:s:m=b"]


def test_an_undecided_metric_fails_only_if_it_looks_worse(project, main):
    assert ids(ab(project, "--rounds", "1")["undecided"]) == ["m:s:m=a", "m:s:m=b"]
    project.write("speeds.sh", "side=new a=100 b=130")
    said = project.tipc("ab", "main", "m.toml", "--rounds", "1", status=1).stdout
    assert "1 regression; 2 metrics undecided" in said


def test_progress_and_a_comment_for_a_pull_request(project, main):
    project.write("speeds.sh", "side=new a=100 b=130")
    done = project.tipc("ab", "main", "m.toml", "--format", "markdown", status=1)
    assert "[2/2] m:s:m=b, round 2: ms" in done.stderr
    assert done.stdout.startswith(f"## tipc: 1 regression\n\nThe jobs took turns at `main` ({main[:10]})")
    assert "| `m:s:m=a` | `ms` |" in done.stdout
    assert project.tipc("ab", "main", "m.toml", "-q", status=1).stderr == ""


@pytest.mark.parametrize(
    ("before", "after", "kind", "status"),
    [
        ("echo ms: 5", "false", "newly_failing", 1),
        ("false", "echo ms: 5", "fixed", 0),
        ("echo 'OSError: 1'; false", "echo 'OSError: 2'; false", "still_failing", 1),
        ("echo 'OSError: 1'; false", "echo 'KeyError: 1'; false", "newly_failing", 1),
        ("echo ms: 5", "true", "lost", 1),
        ("echo ms: 5", "echo ms: nan", "lost", 1),
        ("echo ms: 5 s", "echo ms: 5 MB", "incomparable", 1),
        ("echo ms: 900.0 ms", "echo ms: 1.200 s", "worse", 1),
        ("echo ms: 0", "echo ms: 1", "worse", 1),
        ("echo ms: 0", "echo ms: 0", "unchanged", 0),
        ("echo ms: -5.00", "echo ms: -4.00", "worse", 1),
    ],
)
def test_what_each_pair_of_endings_means(project, before, after, kind, status):
    matrix = '[steps.ok]\nrun = "true"\n[steps.s]\nrun = "sh t.sh"\nmetrics.ms = { label = "ms", better = "lower" }\n'
    commit(project, {"m.toml": matrix, "t.sh": before})
    project.write("t.sh", after)
    assert ids(ab(project, status=status)[kind]) == ["m:s"]


def test_a_job_that_lacks_its_data_at_the_commit_is_not_called_fixed(project, main):
    project.write("data/set", "")
    project.write("m.toml", MATRIX.replace("bash bench", "cat data/set && bash bench"))
    [gap] = ab(project, status=1)["gaps"]
    assert "No such file" in gap
    assert "--link" in gap
    assert len(ab(project, "--link", "data")["unchanged"]) == 2


def test_a_job_that_measures_nothing_without_its_data_is_a_gap(project, main):
    project.write("data/set", "")
    project.write("m.toml", MATRIX.replace("bash bench", "test ! -e data/set || bash bench"))
    [gap] = ab(project, status=1)["gaps"]
    assert "it gives no ms" in gap


def test_a_metric_that_the_change_adds_is_no_gap(project):
    commit(project, {"m.toml": MATRIX, "bench.sh": "true"})
    project.write("bench.sh", "echo ms: 5")
    assert ab(project)["gaps"] == []


def test_a_chance_failure_at_the_commit_does_not_hide_a_slowdown(project):
    flaky = 'test -s "$CALLS" || { echo failed >> "$CALLS"; exit 1; }; echo ms: '
    commit(project, {"m.toml": MATRIX, "bench.sh": flaky + "10.00"})
    project.write("bench.sh", flaky + "13.00")
    assert ids(ab(project, "--where", "m == 'a'", status=1)["worse"]) == ["m:s:m=a"]


@pytest.mark.parametrize(("error", "kind"), [("OSError: 2", "still_failing"), ("KeyError: 1", "newly_failing")])
def test_a_test_that_fails_with_another_error_is_newly_failing(project, error, kind):
    cases = '<testcase name="a"><failure message="{}"/></testcase><testcase name="b"/>'
    script = f"echo '<testsuite>{cases}</testsuite>' > out; false"
    matrix = '[steps.ok]\nrun = "true"\n[steps.s]\nrun = "sh t.sh"\njunit = "out"\n'
    commit(project, {"m.toml": matrix, "t.sh": script.format("OSError: 1")})
    project.write("t.sh", script.format(error))
    assert ids(ab(project, status=int(kind == "newly_failing"))[kind]) == ["m:s"]


def test_a_job_that_cannot_run_twice_is_not_blamed_on_the_change(project):
    commit(project, {"m.toml": MATRIX, "bench.sh": "mkdir out && echo ms: 5.00"})
    found = ab(project, "--where", "m == 'a'", status=1)
    assert found["newly_failing"] == []
    assert "on both sides when run again" in found["gaps"][0]


def test_a_service_that_fails_at_the_commit_gets_a_second_try(project):
    matrix = """
    [steps.serve]
    run = "sh serve.sh"
    ready = "rm up"
    [steps.s]
    needs = ["serve"]
    run = "cat speed"
    metrics.ms = { label = "ms", better = "lower" }
    """
    serve = 'test -s "$CALLS" || { echo failed >> "$CALLS"; exit 1; }; touch up; exec sleep 100'
    commit(project, {"m.toml": matrix, "serve.sh": serve, "speed": "ms: 10.00"})
    project.write("speed", "ms: 13.00")
    assert ids(ab(project, status=1)["worse"]) == ["m:s"]
    commit(project, {"serve.sh": "false"})
    project.write("serve.sh", serve)
    assert set(ids(ab(project)["fixed"])) == {"m:serve", "m:s"}


def test_it_fails_if_nothing_was_compared(project):
    commit(project, {"m.toml": '[steps.s]\nrun = "false"\n'})
    assert ab(project, status=1)["gaps"] == ["no job passed, at main or now"]


def test_a_job_that_fails_alike_on_both_sides_is_a_gap_unless_it_may_fail(project):
    matrix = '[steps.ok]\nrun = "true"\n[steps.s]\nrun = "cat absent"\n'
    commit(project, {"m.toml": matrix})
    assert ab(project, status=1)["gaps"][0].startswith("m:s passed on neither side")
    project.write("m.toml", matrix + "allow_failure = true\n")
    assert ab(project)["gaps"] == []


@pytest.mark.parametrize("needs", [[], ["ok"]])
def test_a_job_that_is_blocked_on_both_sides_is_a_gap(project, needs):
    matrix = f"""
    [steps.ok]
    run = "true"
    [steps.train]
    needs = {needs}
    run = "echo acc=0.800"
    metrics.acc = {{ label = "acc", min = 0.9 }}
    [steps.s]
    needs = ["train"]
    run = "true"
    """
    commit(project, {"m.toml": matrix})
    assert ab(project, status=1)["gaps"][0].startswith("m:s passed on neither side")


@pytest.mark.parametrize(
    "build",
    [
        "cp $(cat home)/speed out",
        "test -e out || cp $(cat home)/speed out",
        "$(cat home)/copy",
        "cp $(echo link) out",
    ],
)
def test_a_program_that_finds_its_own_way_to_the_checkout_is_refused(project, build):
    matrix = """
    [steps.build]
    run = "sh < recipe"
    [steps.s]
    needs = ["build"]
    run = "cat out"
    metrics.ms = { label = "ms", better = "lower" }
    """
    os.symlink(project.root / "speed", "link")
    project.write("copy", "#!/bin/sh\necho ms: 10.00 > out").chmod(0o755)
    commit(project, {"m.toml": matrix, "recipe": build, "home": str(project.root), "speed": "ms: 10.00"})
    project.write("speed", "ms: 13.00")
    project.write("copy", "#!/bin/sh\necho ms: 13.00 > out")
    assert "it is the checkout's file and not that commit's" in project.tipc("ab", "main", "m.toml", status=2).stderr


@pytest.mark.parametrize("is_built", [False, True])
def test_a_program_that_is_built_in_the_checkout_is_refused(project, is_built):
    # Like make, the recipe does not open its source once the program is there.
    recipe = "cd $(cat home); test -e build/bench || install -D bench.sh build/bench; build/bench"
    matrix = '[steps.s]\nrun = "sh < recipe"\nmetrics.ms = { label = "ms", better = "lower" }'
    commit(
        project, {"m.toml": matrix, "recipe": recipe, "home": str(project.root), "bench.sh": "#!/bin/sh\necho ms=10"}
    )
    project.write("bench.sh", "#!/bin/sh\necho ms=99")
    if is_built:
        subprocess.run(["sh", "recipe"], check=True)
    assert "build/bench was opened each time" in project.tipc("ab", "main", "m.toml", status=2).stderr


@pytest.mark.parametrize(("name", "mode"), [("bench", 0o755), ("libbench.so.1", 0o644)])
def test_a_program_or_library_behind_a_linked_build_folder_is_refused(project, outside, name, mode):
    matrix = '[steps.s]\nrun = "sh < recipe"'
    commit(project, {"m.toml": matrix, "recipe": f"cat $(cat home)/build/{name}", "home": str(project.root)})
    os.symlink(outside, "build")
    (outside / name).write_bytes(b"\x7fELF")
    (outside / name).chmod(mode)
    assert f"{name} was opened each time" in project.tipc("ab", "main", "m.toml", status=2).stderr


def test_git_status_in_the_checkout_costs_no_rerun(project):
    matrix = '[steps.s]\nrun = "sh < recipe"'
    recipe = "git --no-optional-locks -C $(cat home) status"
    commit(project, {"m.toml": matrix, "recipe": recipe, "home": str(project.root), ".gitignore": "a", "same": "1"})
    project.write(".gitignore", "a\nb")
    project.write("b", "")
    os.utime("same", (1, 1))
    assert "opened" not in project.tipc("ab", "main", "m.toml").stderr


def test_a_look_at_a_changed_file_costs_only_a_rerun(project, main, outside):
    waits = 'echo begun > "$CALLS.begun"; until test -e "$CALLS.go"; do sleep 0.05; done; bash bench'
    project.write("m.toml", MATRIX.replace('"bash bench.sh {{ m }}"', f"'{waits}.sh {{{{ m }}}}'"))
    project.write("speeds.sh", "side=new a=100 b=130")
    process = project.start("ab", "main", "m.toml", "--where", "m == 'b'")
    wait_until((outside / "calls.begun").exists)
    project.read("speeds.sh")
    (outside / "calls.go").touch()
    said = "".join(filter(None, process.communicate(timeout=60)))
    assert "speeds.sh was opened meanwhile" in said
    assert "metrics that got worse" in said


def test_a_job_that_only_one_side_skips_is_a_gap(project, main):
    project.write("out", "")
    project.write("m.toml", MATRIX + 'skip_if = "test -e out"\n')
    assert "one side only" in ab(project, status=1)["gaps"][0]


def test_an_old_build_that_only_the_working_tree_skips_is_a_gap(project):
    matrix = """
[steps.build]
run = "cp source out"
skip_if = "test -e out"
[steps.s]
needs = ["build"]
run = "cat out"
metrics.ms = { label = "ms", better = "lower" }
"""
    commit(project, {"m.toml": matrix, "source": "ms: 10.00"})
    project.write("out", "ms: 10.00")
    project.write("source", "ms: 90.00")
    assert "m:build run on one side only" in ab(project, status=1)["gaps"][0]


@pytest.mark.parametrize(
    ("now", "worse"),
    [("acc=0.890, ms=10.00", []), ("acc=0.100, ms=10.00", ["acc"]), ("acc=0.890, ms=90.00", ["ms"])],
)
def test_a_bound_that_both_sides_miss_hides_nothing(project, now, worse):
    matrix = """
[steps.other]
run = "true"
[steps.s]
run = "cat scores"
metrics.acc = { label = "acc", min = 0.9 }
metrics.ms = { label = "ms", better = "lower" }
"""
    commit(project, {"m.toml": matrix, "scores": "acc=0.890, ms=10.00"})
    project.write("scores", now)
    found = ab(project, status=1 if worse else 0)
    assert ([row["metric"] for row in found["worse"]], found["gaps"]) == (worse, [])
    assert ids(found["still_failing"]) == ["m:s"]


BUILD = """
[axes]
m = ["a", "b"]
[steps.build]
over = []
run = 'echo build >> "$CALLS"; echo made > {{ job.dir }}/model'
[steps.s]
needs = ["build"]
over = ["m"]
run = "cat {{ needs.build.dir }}/model && bash bench.sh {{ m }}"
metrics.ms = { label = "ms", better = "lower" }
"""


def test_what_a_job_needs_runs_once_on_each_side(project, main, calls):
    project.write("m.toml", BUILD)
    assert len(ab(project)["unchanged"]) == 2
    assert calls().count("build") == 2


@pytest.mark.parametrize("build", ["cp model {}/model", "cat model > {}/model", "cp model {}"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_build_in_a_place_that_both_sides_use_is_not_measured_on_both(project, outside, build, is_linked):
    folder = "out" if is_linked else outside / "builds"
    (project.root / folder).mkdir()
    matrix = f"""
    [steps.build]
    run = "{build.format(folder)}"
    [steps.s]
    needs = ["build"]
    run = "cat {folder}/model"
    metrics.ms = {{ label = "ms", better = "lower" }}
    """
    commit(project, {"m.toml": matrix, "model": "ms: 10.00"})
    project.write("model", "ms: 13.00")
    assert ids(ab(project, *["--link", "out"] * is_linked, status=1)["worse"]) == ["m:s"]


def test_a_set_up_runs_again_after_a_clean_up(project, main):
    matrix = BUILD.replace("{{ job.dir }}/model", "out").replace("{{ needs.build.dir }}/model", "out")
    project.write("m.toml", matrix + '[steps.clean]\nafter = ["s"]\nalways = true\nrun = "rm -f out"\n')
    assert len(ab(project, "--tolerance", "10%")["unchanged"]) == 2
    assert not (project.root / "out").exists()


def test_jobs_that_share_a_file_each_find_their_own(project, main):
    matrix = """
    serial = true
    [axes]
    m = [1, 2]
    [steps.train]
    run = "echo {{ m }} > out"
    [steps.s]
    needs = ["train"]
    run = "test $(cat out) = {{ m }} && echo ms: 5.00"
    metrics.ms = { label = "ms" }
    """
    project.write("m.toml", matrix)
    assert len(ab(project)["unchanged"]) == 2


def test_a_program_that_was_built_in_the_checkout_is_not_run_on_both_sides(project, main):
    build = """mkdir -p out; (echo '#!/bin/sh'; . ./speeds.sh; echo echo ms: $b.0) > out/bench; chmod +x out/bench"""
    matrix = '[steps.s]\nrun = "bench"\nmetrics.ms = { label = "ms", better = "lower" }\n'
    commit(project, {"build.sh": build, "m.toml": matrix})
    project.write("speeds.sh", "b=130")
    subprocess.run(["sh", "build.sh"], check=True)
    env = {"PATH": f"{project.root}/out:{os.environ['PATH']}"}
    assert "cannot run outside your checkout" in project.tipc("ab", "main", "m.toml", env=env, status=1).stdout
    project.write("m.toml", matrix + 'needs = ["build"]\n[steps.build]\nrun = "sh build.sh"\n')
    assert "100.0 -> 130.0" in project.tipc("ab", "main", "m.toml", env=env, status=1).stdout


def test_a_variant_is_held_to_the_curve_of_its_reference_on_each_side(project):
    matrix = """
    [axes]
    p = ["fp32", "bf16"]
    [steps.s]
    run = "cat {{ p }}.log"
    against = { p = "fp32" }
    metrics.loss = { label = "loss", take = "curve", within = "2%" }
    """
    curve = "loss: 3.000\nloss: 2.000\nloss: 1.000\n"
    commit(project, {"m.toml": matrix, "fp32.log": curve, "bf16.log": curve})
    assert len(ab(project)["unchanged"]) == 2
    project.write("bf16.log", curve.replace("2.", "9."))
    assert ids(ab(project, status=1)["newly_failing"]) == ["m:s:p=bf16"]


def test_since_selects_the_jobs(project, main, calls):
    said = project.tipc("ab", "main", "m.toml", "--since", "main", "--format", "markdown").stdout
    assert "No job is touched" in said
    assert calls() == []


def test_a_matrix_may_be_named_by_its_whole_path(project, main):
    done = project.tipc("ab", "main", project.root / "m.toml", "--format", "json")
    assert ids(json.loads(done.stdout)["unchanged"]) == ["m:s:m=a", "m:s:m=b"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mian", "m.toml"], "no commit 'mian'"),
        (["main", "m.toml", "--rounds", "0"], "--rounds must be"),
        (["main", "m.toml", "--tolerance", "mx=1"], "a metric 'mx'"),
        (["main", "m.toml", "--where", "m == 'a' and m == 'b'"], "no job matches"),
        (["main", "m.toml", "--link", "absent"], "no such file"),
    ],
)
def test_bad_input_is_refused(project, main, calls, words, message):
    said = project.tipc("ab", *words, status=2).stderr
    assert message in said
    assert calls() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_that_the_next_run_does_not_clear(project, main, outside, number):
    project.write("hang.toml", """[steps.s]\nrun = 'echo begun >> "$CALLS"; sleep 100'\n""")
    process = project.start("ab", "main", "hang.toml")
    wait_until((outside / "calls").read_text)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    assert bool(list((outside / "worktrees").iterdir())) == (number == signal.SIGKILL)
    ab(project)
    assert not list((outside / "worktrees").iterdir())
    assert git(project, "status", "--short") == "?? hang.toml"


def test_the_library(project, main):
    project.write("speeds.sh", "side=new a=100 b=130")
    found = tipc.ab("main", tipc.load("m.toml"))
    assert (found.ok, found.commit, [change.id for change in found.regressions]) == (False, main, ["m:s:m=b"])
    assert "1 regression" in found.markdown()
    assert tipc.ab("main", tipc.load("m.toml"), where="m == 'a'").ok
