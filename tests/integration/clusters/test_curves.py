"""Curves and golden files work with what a node has written."""

import json

MATRIX = """
    [axes]
    p = ["fp32", "bf16"]
    [steps.s]
    run = "mkdir {{ job.dir }}/version_0 && cp {{ p }}.csv {{ job.dir }}/version_0/metrics.csv"
    against = { p = "fp32" }
    golden = { by = "p", fp32 = "golden/loss.json", default = "" }
    metrics.loss = { file = "{{ job.dir }}/*/metrics.csv", key = "loss", take = "curve", within = "2%" }
"""


def test_a_spike_fails_and_the_reference_is_stored(project, run):
    project.write("m.toml", MATRIX)
    project.write("fp32.csv", "loss\n3\n2\n1\n")
    project.write("bf16.csv", "loss\n3\n9\n1\n")
    project.tipc(*run, "--update-golden", status=1)
    assert project.finished()["m:s:p=bf16"]["reason"].startswith("loss at point 2 is 9")
    assert json.loads(project.read("golden/loss.json")) == {"loss": [3, 2, 1]}
