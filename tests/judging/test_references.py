"""Tests what `against` compares a variant with, and when."""

import json
import signal
from collections import Counter

import pytest
from support import outcomes, run_steps

import tipc
from tipc import Matrix, Step
from tipc.reports.merge import read_merged
from tipc.session.services import check_order

AXES = {"p": ["fp32", "int8"]}
REFERENCE_LAST = {"p": ["int8", "bf16", "fp32"]}
FP32 = {"p": "fp32"}
WITHIN = {"v": {"label": "v", "within": 0.5}}
AGREE = [{"file": "{{ job.dir }}/out.txt"}]


def printing(values, **keys):
    """Returns a step whose jobs print, and write, the value for their `p`."""
    command = "echo {{ p }} >> ran; echo v=$V | tee {{ job.dir }}/out.txt"
    return Step(command, env={"V": {"by": "p", **values}}, against=FP32, **keys)


def until(condition):
    return f"until {condition}; do sleep 0.01; done"


@pytest.mark.parametrize(
    ("base", "value", "keys", "reason"),
    [
        (0.9, 0.89, {"within": 0.01}, ""),
        (0.9, 0.891, {"within": " 1 %"}, ""),
        (0.9, 0.89, {"within": "1%"}, "v is 0.89, 1.111% below the 0.9 of p=fp32, so not within 1%"),
        (0.9, 0.95, {"within": 0.01}, "v is 0.95, 0.05 above the 0.9 of p=fp32, so not within 0.01"),
        (0.9, 0.95, {"within": 0.01, "better": "higher"}, ""),
        (0.9, 0.95, {"within": 0.01, "min": 0}, "so not within 0.01"),
        (0.9, 0.95, {"within": 0.01, "better": "lower"}, "so not within 0.01"),
        (-100, -100.5, {"within": "1%"}, ""),
        (0, 0.001, {"within": "1%"}, "0.001 above the 0 of"),
        (1, 2, {"within": 0}, "so not within 0"),
        (0.1, 0.3, {"min_ratio": 3}, ""),
        (100, 160, {"min_ratio": {"by": "p", "int8": 1.7}}, "v is 160, 1.6 times the 100 of p=fp32, below the min_"),
        (100, 51, {"max_ratio": 0.5}, "0.51 times the 100 of p=fp32, above the max_ratio 0.5"),
        (0, 5, {"min_ratio": 1}, "v is 5, which has no ratio to the 0 of p=fp32"),
        (-10, -20, {"min_ratio": 0.9}, "use `within` for negative values"),
        (-10, -1, {"max_ratio": 1.1}, "use `within` for negative values"),
        (-10, -10.5, {"min_ratio": 0.9, "max_ratio": 1.1}, ""),
        (1, "nan", {"within": 9, "better": "lower"}, "not a number"),
        (1, "inf", {"min_ratio": 1}, "not a number"),
        (1, "none", {"within": 9}, "v cannot be read"),
        ("850 ms", "1.9 s", {"max_ratio": 0.6}, "v is 1900 ms, 2.2353 times the 850 ms of p=fp32"),
        ("1.9 s", "850 ms", {"max_ratio": 0.6}, ""),
        ("850 ms", "1.9 s", {"max": 1000}, "v is 1900 ms, above the maximum 1000"),
        ("2.00it/s", "5.00s/it", {"min_ratio": 1.5}, "v is 0.2 it/s, 0.1 times"),
        ("5 ms", "5 MB", {"within": 1}, "cannot be compared with the 5 ms of p=fp32"),
        ("5 ms", "5", {"within": 1}, "cannot be compared"),
    ],
)
def test_a_metric_is_held_to_that_of_the_reference(project, base, value, keys, reason):
    step = printing({"fp32": base, "int8": value}, metrics={"v": {"label": "v", **keys}})
    reference, variant = run_steps({"s": step}, AXES).jobs
    assert (reference.status, reference.reference, variant.reference) == ("passed", None, reference.id)
    assert (variant.failed, reason in variant.reason) == (bool(reason), True), variant.reason


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("checks", [{"metrics": WITHIN}, {"agree": [{**AGREE[0], "atol": 0.5}]}])
def test_a_reference_may_come_last_and_what_needs_a_variant_waits_for_its_verdict(project, jobs, checks):
    steps = {"s": printing({"int8": 3, "bf16": 1.5, "fp32": 1}, **checks), "use": Step("true", needs=["s"])}
    results = run_steps(steps, REFERENCE_LAST, jobs=jobs)
    assert list(outcomes(results).values()) == ["failed", "blocked", *["passed"] * 4]


def test_a_variant_holds_no_slot_card_or_lock_while_it_waits(project):
    command = f"touch {{{{ p }}}}; if [ {{{{ p }}}} = fp32 ]; then {until('[ -e other ]')}; fi"
    steps = {
        "s": Step(command, against=FP32, gpu_count=1, lock={"by": "p", "int8": "l", "fp32": ""}, timeout=30),
        "other": Step("test -e int8; touch other", over=[], gpu_count=1, lock="l"),
    }
    assert run_steps(steps, AXES, jobs=2, gpus="0,1").ok


def test_a_reference_may_have_one_of_its_own(project):
    against = {"p": {"by": "p", "int8": "bf16", "default": "fp32"}}
    step = Step("echo v=$V", env={"V": {"by": "p", "int8": 2, "bf16": 1.5, "fp32": 1}}, against=against, metrics=WITHIN)
    results = run_steps({"s": step}, REFERENCE_LAST, only="m:s:p=int8")
    assert (results.ok, [job.reference for job in results.jobs]) == (True, ["m:s:p=bf16", "m:s:p=fp32", None])


@pytest.mark.parametrize("axes", [AXES, REFERENCE_LAST])
@pytest.mark.parametrize(
    ("keys", "fate"),
    [
        ({"skip_if": "[ {{ p }} = fp32 ]"}, "was skipped"),
        ({"needs": ["data"]}, "was blocked"),
        ({"fail_on": "v=1.0", "allow_failure": {"when": "p == 'fp32'"}}, "failed"),
    ],
)
def test_without_a_result_from_the_reference_a_variant_cannot_pass(project, axes, keys, fate):
    steps = {"data": Step("[ {{ p }} != fp32 ]", allow_failure=True)}
    steps["s"] = printing({"fp32": "1.0", "default": 1}, metrics=WITHIN, retries=1, **keys)
    results = run_steps(steps, axes)
    assert [job.params["p"] for job in results.failed] == [p for p in axes["p"] if p != "fp32"]
    assert {(job.reason, job.attempts) for job in results.failed} == {
        (f"its reference m:s:p=fp32 {fate}, so there is nothing to compare with", 1)
    }


@pytest.mark.parametrize("checks", [{"metrics": WITHIN}, {"agree": AGREE}])
def test_a_reference_fails_if_it_lacks_what_its_variants_need(project, checks):
    results = run_steps({"s": Step("true", against=FP32, **checks)}, AXES)
    assert [(job.status, job.lacks_reference) for job in results.jobs] == [("failed", False)] * 2


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_failed_comparison_is_tried_again(project, jobs):
    command = "if [ {{ p }} = fp32 ] || [ -e tried ]; then sleep 0.1; echo v=1; else echo v=9 | tee tried; fi"
    _, variant = run_steps({"s": Step(command, against=FP32, metrics=WITHIN, retries=1)}, AXES, jobs=jobs).jobs
    [earlier] = variant.earlier_attempts
    assert (variant.flaky, earlier.exit_code, earlier.tail, "not within" in earlier.reason) == (True, 0, "v=9", True)


def test_one_that_ran_before_its_reference_says_why_it_had_no_retry(project):
    results = run_steps({"s": printing({"int8": 9, "default": 1}, metrics=WITHIN, retries=1)}, REFERENCE_LAST)
    assert [job.reason.endswith("as it ran before its reference)") for job in results.failed] == [True]


@pytest.mark.parametrize(
    "selection", [{"where": "p == 'int8'"}, {"only": "*int8*n=1*"}, {"pairwise": True}, {"shard": (2, 3)}]
)
def test_selecting_a_variant_brings_its_reference_along(project, selection):
    results = run_steps({"s": printing({"default": 1})}, {**REFERENCE_LAST, "n": [1, 2], "k": [1, 2]}, **selection)
    assert results.ok
    assert 0 < results.total < 12
    assert {job.reference for job in results.jobs} - {None} <= {job.id for job in results.jobs}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"against": {"p": "fp23"}}, "no job has p=fp23"),
        ({"against": {"q": "fp32"}}, "no axis 'q'"),
        ({"against": FP32, "when": "p != 'fp32'"}, "`exclude` or `when` drops"),
        ({"against": {"p": {"by": "p", "fp32": "int8", "default": "fp32"}}}, "a cycle"),
        ({"against": FP32, "builds_on": {"p": "int8"}}, "waits for its reference m:s:p=fp32:n=1, which cannot start"),
        ({"metrics": WITHIN}, "metrics.v.within: there is nothing to compare with"),
        ({"metrics": {"v": {"label": "v", "max_ratio": 1}}}, "give the step a reference"),
        ({"agree": AGREE}, "name a file in `with`"),
        ({"against": FP32, "metrics": {"v": {"label": "v", "within": -1}}}, "within: -1 is not like 0.01"),
        ({"against": FP32, "agree": {"file": "a{{ n }}"}}, "and its reference m:s:p=fp32:n=1 both write a1"),
        ({"against": FP32, "agree": {"file": "{{ p }}"}}, "both write int8, so one could replace it"),
        ({"agree": {"file": "a", "with": "./a"}}, "compared with itself"),
        ({"agree": {"file": "a", "with": ""}}, "`with` is empty"),
        ({"agree": {"file": "a", "with": "b", "rtol": -1}}, "rtol: must be 0 or more"),
        ({"repeat": 0}, "1 or more"),
        ({"allow_failure": {"when": "q == 1"}}, "unknown name 'q'"),
    ],
)
def test_what_cannot_be_judged_is_an_error_before_anything_runs(project, keys, message):
    with pytest.raises(tipc.TipcError, match=message):
        run_steps({"s": Step("touch ran", **keys)}, {**REFERENCE_LAST, "n": [1, 2]})
    assert not (project.root / "ran").exists()


def test_files_in_the_folders_of_different_needed_jobs_do_not_clash(project):
    file = "{{ needs.train.dir }}/out.txt"
    steps = {"train": Step("true"), "s": Step(f"echo 1 > {file}", needs=["train"], against=FP32, agree={"file": file})}
    assert run_steps(steps, AXES).ok


def test_a_serial_file_may_have_a_late_reference_unless_a_job_between_needs_the_verdict(project):
    steps = {"s": printing({"default": 1}, metrics=WITHIN)}
    assert tipc.run(Matrix("m", serial=True, axes=REFERENCE_LAST, steps=steps), jobs=3).ok
    assert project.new_words("ran") == REFERENCE_LAST["p"]
    steps["use"] = Step("true", needs=["s"])
    with pytest.raises(tipc.TipcError, match="put the reference's value first"):
        tipc.run(Matrix("m", serial=True, axes=REFERENCE_LAST, steps=steps))


def test_the_start_of_a_long_plan_is_not_taken_for_a_deadlock():
    steps = {"s": printing({"default": 1}), "use": Step("true", needs=["s"])}
    jobs = list(Matrix("m", serial=True, axes=REFERENCE_LAST, steps=steps).plan())
    check_order(jobs[:3], Counter())
    with pytest.raises(tipc.TipcError, match="waits for its reference"):
        check_order(jobs, Counter())


def test_a_waiting_client_lets_its_service_make_room_for_that_of_its_reference(project):
    steps = {"server": Step("sleep 60", ready="true", gpus="0"), "s": printing({"default": 1}, needs=["server"])}
    assert run_steps(steps, {"p": ["int8", "fp32"]}, gpus="0").ok


def test_a_file_that_is_replaced_before_the_comparison_never_agrees(project):
    steps = {
        "s": Step("echo {{ p }} > {{ p }}.txt", against=FP32, agree={"file": "{{ p }}.txt"}),
        "spoil": Step("echo int8 > fp32.txt", needs=["s"], when="p == 'fp32'"),
    }
    [variant] = run_steps(steps, AXES).failed
    assert "a file that p=fp32 wrote was changed" in variant.reason


def resumed(project, step, axes=AXES):
    """Returns whether the folder has passed, and the jobs that ran."""
    results = run_steps({"s": step}, axes, out="run", resume=True)
    assert results.ok == read_merged([project.root / "run"]).ok
    return results.ok, project.new_words("ran")


@pytest.mark.parametrize("axes", [AXES, {"p": ["int8", "fp32"]}])
def test_a_resumed_run_judges_against_the_reference_that_it_reuses(project, axes):
    def step(int8=9, fp32=1, atol=0):
        return printing({"int8": int8, "fp32": fp32}, metrics=WITHIN, agree={**AGREE[0], "atol": atol})

    assert resumed(project, step(), axes) == (False, axes["p"])
    assert resumed(project, step(1.25), axes) == (False, ["int8"])
    assert resumed(project, step(1.25, atol=0.25), axes) == (True, ["int8"])
    assert resumed(project, step(1.25, atol=0.25), axes) == (True, [])
    assert resumed(project, step(1.25, 0, atol=0.25), axes) == (False, axes["p"])
    # The reference's file is no longer the one that it wrote.
    next(project.root.glob("run/jobs/*fp32*/out.txt")).write_text("v=0.4\n")
    assert resumed(project, step(0.4, 0), axes) == (False, axes["p"])


def test_a_resumed_run_notices_another_stored_file(project):
    step = Step("echo a >> ran; echo 1 > a.txt", agree={"file": "a.txt", "with": "golden.txt"})
    for golden, outcome in [("1", (True, ["a"])), ("1", (True, [])), ("2", (False, ["a"]))]:
        project.write("golden.txt", golden)
        assert resumed(project, step, {}) == outcome


def test_a_variant_runs_again_when_only_the_service_of_its_reference_has_changed(project):
    def run(version):
        server = Step("sleep 60", ready="true", env={"VERSION": {"by": "p", "fp32": version, "int8": 1}})
        steps = {"server": server, "s": printing({"default": 1}, needs=["server"])}
        return run_steps(steps, {"p": ["int8", "fp32"]}, out="run", resume=True)

    assert run(1).ok
    assert run(2).ok
    assert project.new_words("ran") == ["int8", "fp32"] * 2


def test_an_interrupt_cancels_a_variant_that_waits(project):
    project.write(
        "m.toml",
        """
        axes.p = ["int8", "fp32"]
        steps.s = { run = "if [ {{ p }} = fp32 ]; then echo > begun; sleep 600; fi", against.p = "fp32" }
        """,
    )
    process = project.start("run", "m.toml", "--out", "run")
    project.wait_for_line("begun")
    process.send_signal(signal.SIGINT)
    _, progress = process.communicate(timeout=30)
    assert "ended m:s:p=int8; its verdict waits for m:s:p=fp32" in progress
    assert (process.returncode, list(project.statuses().values())) == (130, ["cancelled"] * 2)


def test_fail_fast_stops_at_a_late_verdict(project):
    steps = {"s": printing({"int8": 9, "default": 1}, metrics=WITHIN), "later": Step("true", after=["s"])}
    assert outcomes(run_steps(steps, REFERENCE_LAST, fail_fast=True))["later"] == "cancelled"


def test_failure_may_be_allowed_for_single_cells_and_a_pass_of_one_is_noted(project):
    def run(when):
        step = Step("[ {{ n }} -lt 3 ]", allow_failure={"when": when})
        return run_steps({"s": step}, {"n": [1, 2, 3, 4]}, out="run", resume=True)

    results = run("n in [2, 3]")
    assert [job.params for job in results.failed] == [{"n": 4}]
    assert [job.params for job in results.jobs if job.unexpected_pass] == [{"n": 2}]
    results = run("n > 2")
    assert (results.ok, any(job.unexpected_pass for job in results.jobs)) == (True, False)
    assert "unexpected_pass" not in json.dumps(project.finished()["m:s:n=1"])
