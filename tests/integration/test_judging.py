"""The precision example on PyTorch and ONNX Runtime, and the NumPy example through uv, which downloads packages."""

import json
import re
import shlex
import shutil
import sys

import pytest
from support import REPOSITORY


@pytest.fixture
def examples(project):
    shutil.copytree(REPOSITORY / "matrices", project.root / "matrices")
    return project


def run(examples, matrix, *arguments, status):
    """Returns the summary and the JSON report."""
    options = ["--python", sys.executable, "-j", 2, "-q", "--out", "run", *arguments]
    summary = examples.tipc("run", f"matrices/{matrix}.toml", *options, status=status, timeout=900).stdout
    return summary, json.loads(examples.tipc("report", "run", "--format", "json").stdout)


def plant(examples, path, old, new):
    text = examples.read(f"matrices/{path}")
    assert old in text
    examples.write(f"matrices/{path}", text.replace(old, new))


def test_every_precision_on_both_runtimes_agrees_with_fp32(examples):
    summary, report = run(examples, "precision", status=0)
    _, reference, *variants = report["jobs"]
    assert [job["reference"] for job in variants] == [reference["id"]] * 5
    for job in variants:
        assert len(job["samples"]["ips"]) == 3
        # A variant that had quietly stayed in fp32 would be far closer.
        largest = float(job["agreed"][0].partition("in 20,000 values; the largest difference is ")[2] or 0)
        assert (largest > 1e-3) == (job["params"]["precision"] != "fp32")
    assert re.search(r"onnxruntime +int8 +runtime=torch,precision=fp32 +0\.9\d+ \(", summary)


def test_a_planted_numerical_fault_fails_just_the_cells_that_have_it(examples):
    # A scale that is off by a tenth changes no prediction, so only the logits can show it.
    faulty = "predict(points) * (1.1 if 'int8' in __import__('sys').argv else 1)"
    plant(examples, "precision/evaluation.py", "predict(points)", faulty)
    summary, report = run(examples, "precision", "--set", "repeats=1", status=1)
    failed = [job for job in report["jobs"] if job["status"] != "passed"]
    assert [tuple(job["params"].values()) for job in failed] == [("torch", "int8"), ("onnxruntime", "int8")]
    for job in failed:
        assert (job["exit_code"], job["metrics"]["accuracy"] > 0.9) == (0, True)
        assert re.fullmatch(
            r"agree: logits.npy differs .* of 20,000 values; the worst is at \[\d+, \d\].*", job["reason"]
        )
    assert "both failures have precision=int8, and no pass of infer has that" in summary
    # The printed command leans on no file of the earlier run.
    shutil.rmtree(examples.root / "run")
    again = examples.tipc(*shlex.split(failed[1]["rerun"])[1:], status=1, timeout=900).stdout
    assert "FAILED: 1 failed, 2 passed" in again


def test_the_numpy_example_passes_under_both_versions(examples):
    _, report = run(examples, "numpy_versions", status=0)
    assert (report["total"], report["tests"]) == (4, {"passed": 16})


def test_the_numpy_example_traces_each_failed_test_to_its_own_axis_values(examples):
    plant(examples, "numpy_versions/images.py", "pixels.astype(dtype)", "np.asfarray(pixels, dtype)")
    plant(examples, "numpy_versions/images.py", "logits - logits.max()", "logits")
    summary, report = run(examples, "numpy_versions", status=1)
    assert {group["tests"][0]: [each["values"] for each in group["findings"]] for group in report["failures"]} == {
        "test_unit_range": [{"numpy": ["2"]}],
        "test_softmax_of_large_logits": [{"dtype": ["float32"]}],
    }
    assert "test_unit_range fails wherever numpy=2" in summary
