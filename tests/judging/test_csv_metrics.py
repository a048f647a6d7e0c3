"""Tests metrics in the columns of a CSV file."""

import pytest
from support import run_steps

import tipc

SPARSE = "epoch,step,train.loss,val/acc\n0,0,3.0,\n0,1,2e0,\n0,1,,0.5\n1,2,1,\n1,2,,0.75\n"


def read(project, content, key="train.loss", run="cp in metrics.csv", **keys):
    project.write("in", content if isinstance(content, bytes) else content.encode())
    metrics = {"x": {"file": "metrics.csv", "key": key, **keys}}
    return run_steps({"s": tipc.Step(run, metrics=metrics)}).jobs[0]


@pytest.mark.parametrize(
    ("key", "take", "value"), [("train.loss", "last", 1), ("train.loss", "mean", 2), ("val/acc", "first", 0.5)]
)
def test_empty_cells_are_passed_over(project, key, take, value):
    assert read(project, SPARSE, key, take=take).metrics == {"x": value}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + SPARSE.replace("\n", "\r\n"),
        SPARSE.replace("\n", "\r"),
        SPARSE.replace(",", ";"),
        SPARSE.replace(",", "\t"),
        SPARSE.replace(",", " , "),
        "\n" + SPARSE.replace("\n", "\n\n"),
        SPARSE.replace("train.loss", '"train.loss"').replace("3.0", '"3.0"').rstrip(),
    ],
)
def test_files_as_people_save_them(project, content):
    job = read(project, content, take="curve", max=3)
    assert (job.status, job.curves, job.metrics) == ("passed", {"x": 3}, {"x": 1})


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "metrics.csv is empty"),
        ("step,loss\n1,2\n", "metrics.csv has no column 'train.loss'; its first line has 'step', 'loss'"),
        ("train.loss,train.loss\n1,2\n", "several columns called 'train.loss'"),
        ("step,train.loss\n1,\n", "the column 'train.loss' of metrics.csv is empty"),
        ("step,train.loss\n1,0,5\n", "line 2 of metrics.csv has 3 cells, but the header has 2"),
        ("step,train.loss\n1,0.5\n2", "line 3 of metrics.csv has 1 cell, but the header has 2"),
        ("step;train.loss\n1;1,234\n", "train.loss in line 2 of metrics.csv has a comma"),
        ('train.loss,note\n1,"open\n9,x\n', "metrics.csv is not valid CSV"),
        ("train.loss\n1\nn/a\n", 'train.loss in metrics.csv is "n/a", not a number'),
        ("train.loss\nnan\n1\n", "which is not a number"),
        ("train.loss\n1\n".encode("utf-16"), "metrics.csv is not UTF-8 text"),
    ],
)
def test_a_doubtful_file_fails_and_says_why(project, content, reason):
    job = read(project, content, max=5)
    assert job.status == "failed"
    assert reason in job.reason


@pytest.mark.parametrize("added", ["7,0.5\n", "step,train.loss\n7,0.5\n"])
def test_only_the_rows_that_the_job_appended_count(project, added):
    project.write("metrics.csv", "step,train.loss\n1,0.1\n")
    assert read(project, added, run="cat in >> metrics.csv", take="min").metrics == {"x": 0.5}


def test_a_glob_finds_lightnings_file_in_the_jobs_folder(project):
    folder = "{{ job.dir }}/lightning_logs/version_"
    job = read(project, SPARSE, run=f"mkdir -p {folder}0; cp in {folder}0/metrics.csv", file=f"{folder}*/metrics.csv")
    assert job.metrics == {"x": 1}


def test_a_curve_that_has_grown_since_the_last_run_does_not_lose_its_start(project):
    project.write("metrics.csv", "train.loss\n9\n")
    job = read(project, "train.loss\n9\n1\n", take="curve", max=5)
    assert job.status == "failed"
    assert "the curve's start is not known" in job.reason


def table(values):
    """Each step is a row, in which `_` stands for an empty cell."""
    return "step,train.loss\n" + "".join(f"{step},{value.strip('_')}\n" for step, value in enumerate(values))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (table("321_"), 5),
        (table("3___"), 3),
        (table("_321"), 2),
        (table("___1"), 2),
        (table("3_1"), 3),
        (table("4_32"), 3),
        (table("____3_2_1"), 3),
        (table("43_21"), 4),
        (table("__4__3__2___"), 13),
        (table("4_3___2_1"), 6),
        ('train.loss\n1\n""\n', 3),
        ("train.loss,acc\n1,1\n,\n", 3),
        (SPARSE + "2,3,,\n", 7),
    ],
)
def test_an_empty_cell_fails_where_a_value_is_due(project, content, line):
    job = read(project, content, max=5)
    assert job.status == "failed"
    assert f"train.loss is empty in line {line} of metrics.csv" in job.reason


@pytest.mark.parametrize("values", ["__3__2__1__", "3__2__21", "4_3__2__1"])
def test_a_column_may_be_filled_in_every_nth_row(project, values):
    assert read(project, table(values), max=5).metrics == {"x": 1}


def test_skip_counts_the_empty_cells_of_a_warm_up(project):
    assert read(project, table("__321"), max=5, skip=2, take="first").metrics == {"x": 3}
    assert "empty in line 3" in read(project, table("__321"), max=5, skip=1).reason


def test_skip_counts_rows_so_it_cannot_reach_past_a_late_start(project):
    healthy, diverged = table("_____5_4_3_2_1"), table("_____5___3_2_1")
    assert "write skip = 5" in read(project, healthy, max=5).reason
    assert read(project, healthy, max=5, skip=5, take="first").metrics == {"x": 5}
    assert read(project, diverged, max=5, skip=5).reason.endswith(
        "empty in line 9 of metrics.csv, where a value is due; it may stand for a NaN"
    )


@pytest.mark.parametrize(
    ("old", "keys", "reason"),
    [
        ("nan", {}, "x would then be nan"),
        ("9", {"take": "max"}, "x would then be 9"),
        ("_", {}, "is empty in line 2"),
    ],
)
def test_a_job_that_writes_its_first_rows_again_cannot_hide_them(project, old, keys, reason):
    project.write("metrics.csv", table([old]))
    job = read(project, table([old, "1"]), max=5, **keys)
    assert (job.status, reason in job.reason) == ("failed", True), job.reason
