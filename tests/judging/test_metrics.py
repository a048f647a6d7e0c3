"""Tests metrics as programs really write them."""

import os
import random

import pytest
from support import run_steps

import tipc
from tipc import Step
from tipc.judging.files import LARGEST_FILE
from tipc.judging.labels import labelled_values
from tipc.judging.output import LONGEST_LINE

PADDLE_SEG = (
    "[TRAIN] epoch: 1, iter: 20/500, loss: 2.0859, reader_cost: 0.07273, ips: 3.7425 samples/sec | ETA 00:04:16"
)
PADDLE_DETECTION = "-INFO: iter: 2, lr: 0.000035, 'loss': '1264.233521', eta: 6:53:11, ips: 0.38659 images/sec"
LIGHTNING = "Epoch 0: 100%|██| 2/2 [00:00<00:00, 13.04it/s, train_loss=0.208, val/loss=nan.0, big=1.23e+4]"
TRAINER = "{'loss': '0.3098', 'grad_norm': '1.089', 'learning_rate': '2.5e-05', 'epoch': '1'}"
TQDM = "loss: 100%|██████| 1/1 [00:00<00:00, 108.63it/s, acc=1.2e-5, loss=1234.5, t=tensor(0.2500)]"
COUNT = "n=$(($(cat count 2>/dev/null || echo 0) + 1)); echo $n > count"


@pytest.mark.parametrize(
    ("label", "line", "values"),
    [
        ("ips", PADDLE_SEG, ["3.7425 samples/sec"]),
        ("iter", PADDLE_SEG, ["20/500"]),
        ("cost", PADDLE_SEG, []),
        ("loss", PADDLE_DETECTION, ["1264.233521"]),
        ("eta", PADDLE_DETECTION, ["6:53:11"]),
        ("loss", LIGHTNING, []),
        ("val/loss", LIGHTNING, ["nan"]),
        ("big", LIGHTNING, ["1.23e+4"]),
        ("test_acc", "│         test_acc          │     0.925000011920929     │", ["0.925000011920929"]),
        ("test_acc", "        test_acc            0.925", ["0.925"]),
        ("learning_rate", TRAINER, ["2.5e-05"]),
        ("eval_loss", "  eval_loss               =     0.4661", ["0.4661"]),
        ("loss", TQDM, ["1234.5"]),
        ("t", TQDM, ["0.2500"]),
        ("loss", '{"loss": NaN, "loss_scale": 8, "eval": {"loss": -Infinity}}', ["NaN", "-Infinity"]),
        ("loss", "{'loss': np.float32(0.5)} loss: [.25] loss = +3.", ["0.5", ".25", "+3."]),
        ("loss", "loss=0.5(0.6) loss=0.7,0.8 loss=1,234.5 loss=0,95", ["0.5", "0.7", "1,234.5", "0,95"]),
        ("loss", "loss: info, loss=nano, loss 5, --loss=3 train.loss=4", ["", ""]),
        ("loss", "当前loss\uff1a0.5", ["0.5"]),
        ("Acc@1", "Acc@1: 76.1% Acc@10: 99%", ["76.1"]),
        ("Mean latency (ns)", "Mean latency (ns)      : 1520ns", ["1520ns"]),
        ("ips:", "ips: 12", ["12"]),
        ("v", "v=1.2.3 v=0x1f", ["1.2.3", "0x1f"]),
        ("took", "took: 1m30.5s took: 2h5m took: 12ms", ["1m30.5s", "2h5m", "12ms"]),
    ],
)
def test_a_label_gives_the_numbers_after_that_whole_word(label, line, values):
    assert list(labelled_values(label, line).values()) == values


def judged(command, metric, **keys):
    [job] = run_steps({"s": Step(command, metrics={"v": metric}, **keys)}).jobs
    return job


def printed(values, **metric):
    return judged(f"printf 'v=%s\\n' {values}", {"label": "v", **metric})


@pytest.mark.parametrize(
    ("take", "value"), [("last", 4), ("first", 2), ("min", 1), ("max", 9), ("mean", 4), ("median", 3)]
)
def test_take_works_on_the_values_that_skip_leaves(project, take, value):
    job = printed("nan 100 2 9 1 4", take=take, skip=2)
    assert (job.metrics, job.warnings) == ({"v": value}, ())


@pytest.mark.parametrize("values", ["nan 1 2", "1 nan 2", "1 2 nan"])
@pytest.mark.parametrize("take", ["min", "max", "mean", "median"])
def test_a_nan_spoils_every_statistic(project, take, values):
    job = printed(values, take=take, max=5)
    assert (job.status, job.metrics) == ("failed", {"v": None})


@pytest.mark.parametrize(("take", "values"), [("last", "nan 1"), ("first", "1 nan"), ("min", "inf 1")])
def test_a_value_that_is_not_finite_fails_a_bounded_metric_although_it_is_not_taken(project, take, values):
    assert printed(values, take=take, max=5).failed
    job = printed(values, take=take)
    assert (job.metrics, ["NaN or infinite" in text for text in job.warnings]) == ({"v": 1}, [True])


def test_a_mean_meets_the_bound_that_each_value_meets_and_skip_cannot_leave_nothing(project):
    assert printed("0.7 " * 49, take="mean", min=0.7, max=0.7).status == "passed"
    assert "there were only 2" in printed("1 2", skip=2, min=0).reason


def test_each_value_of_a_very_long_line_counts_once_and_whole(project):
    rng = random.Random(0)
    values = [rng.randrange(10**6) for _ in range(LONGEST_LINE // 3)]
    project.write("line", "".join(f"v=\x1b[1m{value} " for value in values))
    job = judged("cat line", {"pattern": r"v=(\d+)", "take": "mean"})
    assert job.metrics["v"] == pytest.approx(sum(values) / len(values), 1e-12)


@pytest.mark.parametrize(
    ("content", "keys", "value"),
    [
        ('{"eval": {"top1": 0.75}}', {"key": "eval.top1"}, 0.75),
        ('\ufeff{\r\n "eval.top1": "0.75"\r\n}\r\n', {"key": "eval.top1"}, 0.75),
        ('{"a": 1}\n\n{"b": 9}\n{"a": 2}\n{"a": 6}\n{"b": 9}', {"key": "a", "take": "mean", "skip": 1}, 4),
        ('{"log_history": [{"loss": 3}, {"loss": 1}, {"epoch": 2}]}', {"key": "log_history.loss"}, 1),
        ('{"runs": [{"ms": [5, 7]}, {"ms": [1]}]}', {"key": "runs.0.ms", "take": "max"}, 7),
        ('{"a": NaN}', {"key": "a"}, None),
        ('{"a": 1' + "0" * 5000 + "}", {"key": "a"}, None),
    ],
    ids=range(7),
)
def test_a_metric_may_come_from_json_or_json_lines(project, content, keys, value):
    project.write("source", content.encode())
    job = judged("cp source m.json", {"file": "m.json", **keys})
    assert (job.status, job.metrics) == ("passed", {"v": value})


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("true", "v: m.json does not exist"),
        ("touch m.json", "m.json is empty"),
        ("mkfifo m.json", "m.json is not a plain file"),
        ("""printf '{"a": 1}\\n{"a": ' > m.json""", "m.json is not valid JSON: Expecting value at line 2"),
        ("""echo '{"b": 1}' > m.json""", "v was not found: m.json has no key 'a'"),
        ("""echo '{"a": null}' > m.json""", "a in m.json is null, not a number"),
        ("""echo '{"a": true}' > m.json""", "a in m.json is true, not a number"),
        ("""echo '{"a": {"b": 1}}' > m.json""", "a in m.json is an object, not a number"),
        ("printf '\\xff' > m.json", "not UTF-8"),
        ("printf '[%.0s' $(seq 200000) > m.json", "m.json is n"),
        (f"truncate -s {LARGEST_FILE + 1} m.json", "over the limit of 100 MB"),
    ],
)
def test_a_file_that_cannot_be_used_fails_its_job(project, command, reason):
    job = judged(command, {"file": "m.json", "key": "a"})
    assert (job.status, reason in job.reason) == ("failed", True), job.reason


@pytest.mark.parametrize("keys", [{"retries": 1}, {"repeat": 2}])
def test_the_file_of_an_earlier_attempt_or_repeat_never_counts(project, keys):
    command = f"""{COUNT}; if [ $n = 1 ]; then echo '{{"a": 1}}' > m.json; exit {keys.get("retries", 0)}; fi"""
    assert "m.json is left over" in judged(command, {"file": "m.json", "key": "a"}, **keys).reason


def test_nor_do_the_records_that_a_file_held_before_the_job_added_to_it(project):
    project.write("m.jsonl", '{"a": 99}\n')
    metric = {"file": "m.jsonl", "key": "a", "take": "max"}
    assert judged("""echo '{"a": 1}' >> m.jsonl""", metric).metrics == {"v": 1}
    assert "has no key" in judged("""echo '{"b": 1}' >> m.jsonl""", metric).reason
    assert judged("""printf '{"a": %s}\\n' 77 1 1 1 > m.jsonl""", metric).metrics == {"v": 77}


def test_jobs_that_name_one_file_take_turns(project):
    command = """if [ {{ n }} = 2 ]; then echo '{"a": 1}' > m.json; else sleep 0.2; fi"""
    results = run_steps({"s": Step(command, metrics={"v": {"file": "m.json", "key": "a"}})}, {"n": [1, 2]}, jobs=2)
    assert [job.status for job in results.jobs] == ["failed", "passed"]


def repeated(values, metric=(), **keys):
    return judged(
        f"{COUNT}; set -- {values}; [ ${{!n}} != crash ]; echo v=${{!n}}", {"label": "v", **dict(metric)}, **keys
    )


def test_repeats_give_the_median_and_only_that_is_held_to_the_bounds(project):
    job = repeated("1 50 7", {"min": 5, "max": 10}, repeat=3)
    assert (job.status, job.flaky, job.metrics, job.samples) == ("passed", False, {"v": 7}, {"v": [1, 50, 7]})
    assert len(list(project.root.glob(".tipc/runs/*/logs/*"))) == 3


@pytest.mark.parametrize(
    ("values", "reason", "runs"),
    [
        ("1 9 2", "v is 2 (the median of 3), below the minimum 5", 3),
        ("9 nan 9", "v is 'nan', which is not a number", 3),
        ("9 crash 9", "exit status 1 (in repeat 2 of 3)", 2),
        ("none 9 9", "v cannot be read from 'v=none': it is not one number (in repeat 1 of 3)", 1),
    ],
)
def test_a_bad_repeat_is_not_outvoted(project, values, reason, runs):
    assert (repeated(values, {"min": 5}, repeat=3).reason, int(project.read("count"))) == (reason, runs)


def test_a_retry_starts_the_repeats_anew_and_the_failed_attempt_is_kept(project):
    job = repeated("100 crash 1 2", repeat=2, retries=1, fail_on="never")
    assert (job.attempts, job.metrics) == (2, {"v": 1.5})
    [earlier] = job.earlier_attempts
    assert (earlier.exit_code, earlier.log.endswith(".2.log"), job.log.endswith(".4.log")) == (1, True, True)


def test_a_run_that_stops_between_repeats_does_not_pass_on_fewer(project):
    steps = {"s": Step("touch begun; sleep 0.05", repeat=1000), "f": Step("until [ -e begun ]; do :; done; false")}
    assert run_steps(steps, jobs=2, fail_fast=True).jobs[0].status == "cancelled"


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"min": 1}, "say where the number is"),
        ({"label": "a", "pattern": "(a)"}, "keep `label` or `pattern`"),
        ({"file": "a"}, "`key` is missing"),
        ({"label": "a", "key": "a"}, "`file` is missing"),
        ({"label": ""}, "`label` is empty"),
        ({"label": "a", "take": "meen"}, "did you mean 'mean'"),
        ({"label": "a", "unit": "parsec"}, "'parsec' is not a unit"),
        ({"label": "a", "tolerance": "lots"}, "tolerance: 'lots' is not like"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(project, metric, message):
    with pytest.raises(tipc.MatrixError, match=message):
        judged("touch ran", metric)
    assert not os.path.exists("ran")


@pytest.mark.parametrize(
    "change",
    [
        {"label": "w"},
        {"take": "min"},
        {"skip": 1},
        {"unit": "ms"},
        {"repeat": 2},
        {"junit": "t.xml"},
        {"tolerance": "5%"},
    ],
    ids=str,
)
def test_a_resumed_run_repeats_a_job_only_for_a_key_that_decides_its_result(project, change):
    def run(repeat=None, junit=None, **metric):
        step = Step("echo v=1; echo v=2 w=3", metrics={"v": {"label": "v", **metric}}, repeat=repeat, junit=junit)
        return run_steps({"s": step}, out="run", resume=True).jobs[0]

    run()
    job = run(**change)
    assert (job.reused, job.tolerances) == ((True, {"v": "5%"}) if "tolerance" in change else (False, {}))
