"""Tests multipliers, units, unreadable values and globs, for labels, patterns and files alike."""

import json
import sys
from itertools import combinations

import pytest
from support import run_steps

from tipc import Step
from tipc.judging.output import Piece, read_output
from tipc.judging.series import MetricValue, Series
from tipc.model.rules import FileRules, Metric, Rules

SOURCES = [{"label": "v"}, {"pattern": r"v: ([\d.]+)"}]


def read(output, **keys):
    """Returns the value and the unit, or None if it is unreadable."""
    metric = Metric("v", max=1e30, **keys)
    series = Series(metric)
    read_output(Rules(FileRules("", "", ""), metrics=(metric,)), map(Piece, output.split("\n")), {"v": series}, str)
    reading = series.reading()
    assert reading is not None
    return f"{reading.value:.10g} {reading.unit}".strip() if isinstance(reading, MetricValue) else None


def judged(command, metric, **keys):
    [job] = run_steps({"s": Step(command, metrics={"v": metric}, **keys)}).jobs
    return job


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("output", "keys", "expected"),
    [
        ("v: 1.2k", {}, "1200"),
        ("v: 3M, w: 1", {}, "3000000"),
        ("v: 1.2k tokens/s", {}, "1200 tokens/s"),
        ("v: 900 K\nv: 1.2 M", {}, "1200 K"),
        ("v: 3MB", {}, "3 MB"),
        ("v: 1.1 s", {"unit": "ms"}, "1100 ms"),
        ("v: 1.9 \u00b1 0.1 s", {"unit": "ms"}, "1900 ms"),
        ("v: 7", {"unit": "ms"}, "7 ms"),
        ("v: 250\u00b5s/step", {"unit": "ms"}, "0.25 ms"),
        ("v: 2 GiB", {"unit": "MiB"}, "2048 MiB"),
        ("v: 8 Gbps", {"unit": "MB/s"}, "1000 MB/s"),
        ("v: 1.5 TFLOPS", {"unit": "GFLOP/s"}, "1500 GFLOP/s"),
        ("v: 1.20kit/s", {"unit": "it/s"}, "1200 it/s"),
        ("v: 120 images per minute", {"unit": "img/s"}, "2 img/s"),
        ("v: 2.00it/s\nv: 5.00s/it", {}, "0.2 it/s"),
        ("v: 850 ms\nv: 1.9 s", {"take": "max"}, "1900 ms"),
        ("v: 9 s\nv: 850 ms", {"skip": 1}, "850 ms"),
        ("v: 2min 3s", {"unit": "s"}, "123 s"),
        ("v: 1m30.5s", {"unit": "s"}, "90.5 s"),
        ("v: 1 day, 0:01:30", {"unit": "s"}, "86490 s"),
        ("v: 3.2x", {}, "3.2 x"),
        ("v: 76.1%", {}, "76.1"),
        ("v: 0.9 min: 0.1", {}, "0.9"),
        ("v: 0.9 samples/sec: 300", {}, "0.9"),
        ("v: 0.9 on 200 points", {}, "0.9"),
        ("v: 0.5 v: 0.50", {}, "0.5"),
        ("v: None\nv: 1", {}, "1"),
        ("v: None\nv: 1", {"skip": 1, "take": "mean"}, "1"),
        ("v: 1, grad_norm: inf\nNaN or Inf found in the input\nv: 2", {}, "2"),
        ("v: nan\nv: 1", {}, "nan"),
        ("v: Tensor(shape=[1],\n   [nan])\nv: 1", {}, "nan"),
        ("v: 1\nv: None", {}, None),
        ("v: 1\nv: ", {}, None),
        ("v: 1\nv: [1, 9]", {}, None),
        ("v: --\nv: 1", {"take": "mean"}, None),
        ("v: 2min 3s", {}, None),
        ("v: 1:30", {"unit": "s"}, None),
        ("v: 1135/10000 (11%)", {}, None),
        ("v: 1135 / 10000", {}, None),
        ("v: 0.1, best v: 0.9", {}, None),
        ("v: 0.95v: 0.10", {}, None),
        ("v: 0.950.10", {}, None),
        ("v: 0.95 w: 1v: 0.10 w: 1", {}, None),
        ("v: 5 MB", {"unit": "ms"}, None),
        ("v: 2 weeks", {"unit": "s"}, None),
        ("v: 2 (weeks)", {"unit": "s"}, None),
        ("v: 2%", {"unit": "s"}, None),
        ("v: 2 kW", {"unit": "s"}, None),
        ("v: 12.5 throughput 80", {"unit": "ms"}, "12.5 ms"),
        ("v: 0.5 (avg)", {"unit": "s"}, "0.5 s"),
        ("v: 12000 ups 1.2", {"unit": "tokens/s"}, "12000 tokens/s"),
        ("v: 0.30 data time: 0.01", {"unit": "s"}, "0.3 s"),
        ("v: 2 year: 2020", {"unit": "s"}, "2 s"),
        ("v: 2 loss: 3", {"unit": "s"}, "2 s"),
        ("v: 2  max mem: 3", {"unit": "s"}, "2 s"),
        ("v: 1 200", {}, None),
        ("v: 1\u00a0200.5 ms", {}, None),
        ("v: 1 20", {}, "1"),
        ("v: 500 128.5 img/s", {}, "500"),
        ("v: 3 100 batches", {}, "3"),
        ("v: 1 100%|#|", {}, "1"),
        ("v: 5 ms\nv: 5", {}, None),
        ("v: 5 images/s\nv: 5 tokens/s", {}, None),
    ],
)
def test_a_value_is_read_whole_or_not_at_all(source, output, keys, expected):
    assert read(output, **source, **keys) == expected


@pytest.mark.parametrize(
    ("output", "keys", "expected"),
    [
        ("real\t1m3.500s", {"label": "real", "unit": "s"}, "63.5 s"),
        ("Elapsed (wall clock) time (h:mm:ss or m:ss): 1:03.50", {"label": "m:ss)", "unit": "s"}, "63.5 s"),
        ("Mean latency (ns)               : 1520", {"label": "Mean latency (ns)"}, "1520"),
        ("batch_cost: 0.21 s, ips: 3.7425 samples/sec | ETA 00:04:16", {"label": "ips"}, "3.7425 samples/sec"),
        ("loss: 100%|#| 1/1 [00:00<00:00, 108.63it/s, loss=0.25]", {"label": "loss"}, "0.25"),
        ("{'loss': 0.31, 'grad_norm': nan, 'epoch': 1.0}", {"label": "loss"}, "0.31"),
        ("loss: 0.2, ips: 3 img/sloss: nan, ips: 3 img/s\nloss: 0.2", {"label": "loss"}, "nan"),
        ("| acc | 0.9 |\n| acc | None |", {"label": "acc"}, None),
        ("[00:01, 2.00it/s]\n[00:09,  5.00s/it]\ntook 9 s", {"pattern": r"([\d.]+)it/s"}, "0.2 it/s"),
        ("[00:09,  5.00s/it]", {"pattern": r"([\d.]+)it/s"}, "0.2 it/s"),
        ("took 850 ms\ntook 1.9 s\ntook 3 MB", {"pattern": r"took ([\d.]+) ms"}, "1900 ms"),
        ("took 9s\ntook 1m30s", {"pattern": r"took ([\d.]+)s"}, "90 s"),
        ("850 ms\ntotal 9 s", {"pattern": r"([\d.]+) ms"}, "850 ms"),
        ("io 3 MB/s", {"pattern": r"io ([\d.]+) MB"}, "3 MB/s"),
        ("real 12m3.5s", {"pattern": r"real (\d+)m", "unit": "s"}, "720 s"),
        ("right: 1135/10000", {"pattern": r"right: (\d+)/10000"}, "1135"),
        ("right: 1135/10000", {"pattern": r"right: (\d+).*"}, None),
        ("loss 0.2\nloss None", {"pattern": r"loss ([\d.]+)"}, None),
        ("loss 0.2\nloss ---", {"pattern": r"loss ([\d.]+)"}, None),
        ("loss 0.2\nloss diverged", {"pattern": r"(?i)LOSS\s+([\d.]+)"}, None),
        ("loss 0.2\nloss ---", {"pattern": r"(?<=loss )([\d.]+)"}, None),
        ("loss 0.2\nloss ---", {"pattern": r"(?:loss ([\d.]+))"}, None),
        ("loss 0.2\nloss 1.5", {"pattern": r"loss (0\.\d+)"}, None),
        ("loss 0.2\nloss   9.5", {"pattern": r"loss ([\d.]+)"}, "9.5"),
        ("loss 0.2\nloss\u00a09.5", {"pattern": r"loss ([\d.]+)"}, "9.5"),
        ("loss 0.2, loss scale 8", {"pattern": r"loss (?!scale)([\d.]+)"}, "0.2"),
        ("acc 0.2\naccuracy is saved", {"pattern": r"acc\s*([\d.]+)"}, "0.2"),
        ("loss (the mean loss) 0.2", {"pattern": r"loss.*?([\d.]+)"}, "0.2"),
        ("val=0.2\ntest=---", {"pattern": r"val=([\d.]+)|test=([\d.]+)"}, None),
        ("test=0.3\nval=0.2", {"pattern": r"val=([\d.]+)|test=([\d.]+)"}, "0.2"),
        ("2 ms\n--- ms", {"pattern": r"([\d.]+) ms"}, None),
        ("2 MS\n-----\ndone", {"pattern": r"(?i)([\d.]+) ms"}, "2 ms"),
        ("900 items\n9.2k items", {"pattern": r"([\d.]+) items"}, "9200"),
        ("n: 900 items\nn: 9.2k items", {"pattern": r"n: ([\d.]+) items"}, "9200"),
        ("t: 900 ms\nt: 9,200 ms", {"pattern": r"t: ([\d.]+) ms"}, "9200 ms"),
        ("t: 900 ms\nt: 9 200 ms", {"pattern": r"t: ([\d.]+) ms"}, None),
        ("t: 900 ms\nt: 9\u00a0200 ms", {"pattern": r"t: ([\d.]+) ms"}, None),
        ("9\u00a0200 ms", {"pattern": r"([\d.]+) ms"}, None),
        ("9\u202f200 ms", {"pattern": r"([\d.]+) ms"}, None),
        ("step 100 250.5 img/s", {"pattern": r"([\d.]+) img/s"}, "250.5 img/s"),
        ("step 100 250 img/s", {"pattern": r"([\d.]+) img/s"}, "250 img/s"),
        ("step 9 200 ms", {"pattern": r"step \d+ ([\d.]+) ms"}, "200 ms"),
        ("Acc@1 100.000", {"pattern": r"Acc@1 ([\d.]+)"}, "100"),
        ("98 102 100", {"pattern": r"(\d+)", "take": "mean"}, "100"),
        ("time 2 loss 3", {"pattern": r"time ([\d.]+)\sloss", "unit": "s"}, "2 s"),
        ("| acc | 0.9 |\n| acc | --- |", {"label": "acc"}, None),
        ("| loss | acc |\nloss: 0.3\n| loss | acc |\nloss: 0.4", {"label": "loss", "take": "min"}, "0.3"),
        ("| acc | 0.9 |\n| acc | diverged |", {"label": "acc"}, None),
        *((f"acc: 0.9\n| acc | {cell} |", {"label": "acc"}, None) for cell in ("None", "n/a", "---", "tensor(0.1)")),
        ("loss: 0.2 (val)\nloss: 0.3 (train)", {"pattern": r"loss: ([\d.]+) \(val"}, "0.2"),
    ],
)
def test_what_real_programs_print(output, keys, expected):
    assert read(output, **keys) == expected


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("words", [["v:", " ", "{}", "\n"], ["step 3, ", "v:", " ", "{}", " img/s", "\n"]])
def test_no_interleaving_of_two_ranks_hides_a_nan(source, words):
    for places in combinations(range(2 * len(words)), len(words)):
        sick, well = (iter([word.format(value) for word in words]) for value in ("nan", "0.25"))
        output = "".join(next(sick if place in places else well) for place in range(2 * len(words)))
        found = read(output + "".join(words).format("0.25"), **source)
        assert found is None or found.startswith("nan"), output


def test_two_real_ranks_in_one_log(project):
    project.write("rank.py", "import sys\nfor step in range(50):\n    print('v:', sys.argv[1] if step == 25 else 0.25)")
    rank = f"{sys.executable} -Su rank.py"
    step = Step(f"{rank} nan & {rank} 0.25; wait", metrics={"v": {"label": "v", "max": 0.5}})
    assert run_steps({"s": step}, {"n": range(20)}).counts == {"failed": 20}


def test_an_unreadable_value_quotes_its_line_and_no_earlier_one_stands_in(project):
    command = "echo v: 1; echo step 2, v: None"
    assert judged(command, {"label": "v", "max": 5}).reason.startswith("v cannot be read from 'step 2, v: None'")
    job = judged(command, {"label": "v"})
    assert (job.status, job.metrics, len(job.warnings)) == ("passed", {"v": None}, 1)


@pytest.mark.parametrize(("later", "samples"), [("1.9 s", [850, 1900, 1900]), ("1.9 MB", [850, None, None])])
def test_repeats_are_converted_to_the_unit_of_the_first(project, later, samples):
    job = judged(f"[ -e ran ] && echo v: {later} || echo v: 850 ms; touch ran", {"label": "v", "max": 1000}, repeat=3)
    assert (job.status, job.samples) == ("failed", {"v": samples})


@pytest.mark.parametrize(
    ("values", "keys", "expected"),
    [
        (["850 ms", "1.9 s"], {}, 1900),
        (["1.2k"], {}, 1200),
        ([5, "2min 3s"], {"unit": "s"}, 123),
        (["2min 3s"], {}, None),
        ([float("nan"), 1], {}, None),
        (["1 s", 1], {}, None),
    ],
)
def test_a_file_is_read_by_the_same_rules(project, values, keys, expected):
    project.write("source", json.dumps({"a": values}))
    job = judged("cp source m.json", {"file": "m.json", "key": "a", "min": 0, **keys})
    assert (job.metrics.get("v"), job.failed) == (expected, expected is None)


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        ("touch m.json", False),
        ("touch m.json; sleep 0.02; cat m.json", False),
        ("chmod 600 m.json", False),
        ("echo >> m.json", False),
        ("cat same > m.json; cat m.json", True),
        ("rm m.json; cp same m.json", True),
        ("cp same new; mv new m.json", True),
    ],
)
def test_an_old_file_counts_only_if_it_is_written_again(project, command, passes):
    project.write("m.json", '{"a": 1}'), project.write("same", '{"a": 1}')
    assert judged(command, {"file": "m.json", "key": "a", "min": 1}).failed != passes


def writing(**files):
    return "; ".join(f"""echo '{{"a": {value}}}' > {name}.json""" for name, value in files.items())


@pytest.mark.parametrize(
    ("command", "keys", "reason"),
    [
        (writing(r1=1), {}, ""),
        ("true", {}, "r0.json is left over"),
        ("rm r0.json", {}, "r*.json does not exist"),
        (writing(r1=1, r2=1), {}, ""),
        (writing(r1=0, r2=1), {}, "r2.json have different values"),
        (writing(r1=0, r2=1), {"take": "min"}, "below the minimum"),
        (writing(r1=[0, 1], r2=[0, 1]), {"take": "min", "skip": 1}, ""),
        (writing(r1=1) + "; echo {} > r2.json", {}, ""),
    ],
)
def test_a_glob_takes_what_this_attempt_wrote(project, command, keys, reason):
    project.write("a[1]*/r0.json", '{"a": 0}')
    job = judged(command, {"file": "r*.json", "key": "a", "min": 1, **keys}, cwd="a[1]*")
    assert (job.failed, reason in job.reason) == (bool(reason), True), job.reason


def test_a_glob_reaches_into_new_folders_but_not_into_those_of_other_jobs(project):
    def status(place, file):
        command = f"cd {{{{ job.dir }}}}; mkdir -p {place}; " + writing(**{f"{place}/m": 1})
        step = Step(command, metrics={"v": {"file": file, "key": "a"}})
        return run_steps({"s": step}, out=f"run[{len(place)}]").jobs[0].status

    assert (status("x/y", "{{ job.dir }}/**/m.json"), status("../other", "**/m.json")) == ("passed", "failed")
