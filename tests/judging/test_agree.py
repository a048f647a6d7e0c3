"""Tests `agree`, which compares two files value by value."""

import io
import json
import pickle
import random
import re
import signal
import sys
import zipfile

import numpy as np
import pytest
from support import run_steps

import tipc
from tipc import Step
from tipc.judging.agree import arrays
from tipc.judging.agree.differences import Differences, File
from tipc.session import preflight

NAN, INF = float("nan"), float("inf")


def npy(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def npz(**named):
    np.savez_compressed(file := io.BytesIO(), **named)
    return file.getvalue()


def judged(project, suffix, ours, golden, **tolerances):
    for name, content in (("source", ours), (f"golden.{suffix}", golden)):
        if content is not None:
            project.write(name, content.encode() if isinstance(content, str) else content)
    entry = {"file": f"out.{suffix}", "with": f"golden.{suffix}", **tolerances}
    [job] = run_steps({"s": Step(f"cp source out.{suffix}", agree=[entry])}).jobs
    return job


def assert_verdict(job, reason):
    assert (job.failed, reason in job.reason, bool(job.agreed)) == (bool(reason), True, not reason), job.reason


@pytest.mark.parametrize(
    ("ours", "golden", "tolerances", "reason"),
    [
        (
            [[1, 2.5], [3.001, 9]],
            [[1, 2], [3, 4]],
            {"atol": 0.01},
            "out.npy differs from golden.npy in 2 of 4 values; the worst is at [1, 1]: 9.0 instead of 4, off by 5",
        ),
        ([1.000001], [1], {}, ""),
        ([150001], [150000], {}, "off by 1"),
        ([150001.0], [150000], {"atol": 0.5}, "off by 1"),
        ([150001], [150000], {"rtol": 1e-5}, ""),
        ([150001.0], [150000.0], {}, ""),
        (np.uint64([2**64 - 1]), np.uint64([2**64 - 2]), {}, "off by 1"),
        (np.zeros((0, 4)), np.zeros((0, 4)), {}, "nothing was compared"),
        ([1.0001], [1], {}, "off by 0.0001"),
        ([1.0], [2.0], {"rtol": 0.5}, ""),
        ([2.0], [1.0], {"rtol": 0.5}, "off by 1"),
        ([9, NAN], [1, 1], {"atol": 1}, "2 of 2 values; the worst is at [1]: nan instead of 1"),
        ([NAN], [NAN], {"atol": 1}, "nan in both, and NaN never agrees"),
        ([INF, 1.5], [INF, 1], {"atol": 1}, ""),
        ([1.0], [INF], {"rtol": 1}, "1.0 instead of inf"),
        ([[1, 2]], [1, 2], {}, "it has the shape (1, 2) instead of (2,)"),
        (1.5, 1.5, {}, ""),
        (np.float16([0.1]), np.array([0.1], ">f8"), {"rtol": 1e-3}, ""),
        (np.uint8([1]), np.uint8([2]), {"atol": 1}, ""),
        (np.int8([127]), np.int8([-128]), {"atol": 1}, "off by 255"),
        ([2**60 + 1], [2**60], {"rtol": 0}, "off by 1"),
        ([2**60 + 1], [float(2**60)], {"rtol": 0}, "off by 1"),
        ([1 + 1j], [1 + 2j], {"atol": 0.5}, "off by 1"),
        ([True], [False], {"atol": 5}, "True instead of False"),
        (["cat", "dog"], ["cat", "horse"], {}, "at [1]: 'dog' instead of 'horse'"),
        (["1"], [1], {}, "it has the type <U1 instead of int64"),
        (np.array([(1, 2.0)], "i4,f4"), np.array([(1, 2.5)], "i4,f4"), {}, "at f1[0]: 2.0 instead of 2.5"),
        (np.zeros(2, "V2"), np.zeros(2, "V2"), {}, "bfloat16"),
    ],
    ids=range(28),
)
def test_arrays_agree_as_in_numpy(project, ours, golden, tolerances, reason):
    assert_verdict(judged(project, "npy", npy(ours), npy(golden), **tolerances), reason)


@pytest.mark.parametrize("seed", range(60))
def test_blocks_find_what_numpy_finds_in_any_shape_and_order(project, monkeypatch, seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 8 * rng.choice([1, 7, 30, 1000]))
    golden = numbers.normal(size=[rng.randint(1, 6) for _ in range(rng.randint(1, 4))])
    ours = golden + numbers.normal(size=golden.shape) * 0.1
    ours.flat[rng.randrange(ours.size)] += 5
    in_archive = rng.random() < 0.4
    for name, array in (("ours", ours), ("golden", golden)):
        array = np.asarray(array, order=rng.choice("CF"))
        project.write(name, npz(x=array) if in_archive else npy(array))
    found = Differences(0.05, 0.05, str, lambda: None)
    (arrays.compare_npz if in_archive else arrays.compare_npy)(File("ours", "a"), File("golden", "b"), found)
    assert (found.total, found.differing) == (ours.size, (~np.isclose(ours, golden, 0.05, 0.05)).sum())
    assert str([*map(int, np.unravel_index(abs(ours - golden).argmax(), ours.shape))]) in found.description()


def damaged(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 255]) + content[middle + 1 :]


def archive_of_text():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.npy", "text")
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "ours", "golden", "reason"),
    [
        ("npz", npz(a=[1], b=[2]), npz(b=[2], a=[1]), ""),
        ("npz", npz(a=[1], b=[2, 3]), npz(a=[1], b=[2, 4]), "in 1 of 3 values; the worst is at b[1]: 3 instead of 4"),
        ("npz", npz(a=[1]), npz(a=[1], b=[2]), "it lacks the array 'b'"),
        ("npz", npz(a=[1]), npz(a=[[1]]), "a has the shape (1,) instead of (1, 1)"),
        ("npz", npy([1]), npz(a=[1]), "out.npz is not an archive"),
        ("npz", archive_of_text(), npz(a=[1]), "a in out.npz is not an array"),
        ("npz", damaged(npz(a=range(9000))), npz(a=range(9000)), "cannot be unpacked"),
        ("npy", npy([1.0, 2.0])[:-1], npy([1.0, 2.0]), "out.npy is cut short"),
        ("npy", npy([1.0]) * 2, npy([1.0]), "out.npy goes on after its array"),
        ("npy", b"", npy([1.0]), "out.npy is not an array"),
        ("npy", npy([1.0]), None, "golden.npy does not exist"),
        ("json", '{"a": [1, 2.00001], "b": "x"}', '\ufeff{\r\n"b": "x", "a": [1.0, 2]}\r\n', ""),
        (
            "json",
            '{"a": [{"s": 0.5}, {"s": 3}]}',
            '{"a": [{"s": 0.6}, {"s": 1}]}',
            "2 of 2 values; the worst is at a[1].s",
        ),
        ("json", '{"a": NaN}', '{"a": NaN}', "NaN never agrees"),
        ("json", '{"a": true}', '{"a": 1}', "at a: true instead of 1"),
        ("json", '{"a": "1"}', '{"a": "1.0"}', "at a: '1' instead of '1.0'"),
        ("json", '{"a": 1}', '{"a": 1, "b": null}', "at b: nothing instead of null"),
        ("json", "[1, 2]", "[1]", "a list of 2 instead of a list of 1"),
        ("json", "{", "{}", "out.json is not valid JSON"),
        ("jsonl", '{"a": 1}\n{"a": 2}\n', '{"a": 1}\n{"a": 3}\n', "at record 2, a: 2 instead of 3, off by 1"),
        ("jsonl", "1\n", "1\n2\n3\n", "it has 1 records instead of 3"),
        ("txt", "box [ 1.  -2.]  12.5ms\n", "\ufeffbox [1.000001 -2e0] 12.50001ms \r\n\r\n", ""),
        (
            "txt",
            "a 1\n\nb 2 3.5\n",
            "a 1\nb 2 3\n",
            "in 1 of 5 values; the worst is at line 3, column 5: 3.5 instead of 3",
        ),
        ("txt", "[150001]", "[150000]", "off by 1"),
        ("txt", "Saw 150001.", "Saw 150000.", "off by 1"),
        ("txt", f"{10**200 + 1}", f"{10**200}", "in 1 of 1 value"),
        ("json", "[150001]", "[150000]", "off by 1"),
        ("json", f"[{2**60 + 1}]", f"[{2**60}.0]", "off by 1"),
        ("txt", "", "", "nothing was compared"),
        ("txt", " \n\t", "\n", "nothing was compared"),
        ("txt", "[[], {}]", "[[], {}]", "nothing was compared"),
        ("json", "[]", "[]", "nothing was compared"),
        ("json", '{"boxes": []}', '{"boxes": []}', "nothing was compared"),
        ("npz", npz(), npz(), "nothing was compared"),
        ("txt", "cat 0.5", "dog 0.5", "at line 1: 'cat 0.5' instead of 'dog 0.5'"),
        ("txt", "img_1000001.jpg 1000001.jpg", "img_1000002.jpg 1000002.jpg", "in 2 of 2 values"),
        ("txt", "1 2", "1 2 3", "'1 2' instead of '1 2 3'"),
        ("txt", "1\n2\n3\n", "1\n2\n", "it has 3 lines instead of 2"),
        ("csv", "banana,-nan\n", "banana,-nan\n", "in 1 of 3 values"),
        ("txt", b"caf\xe9", b"caf\xe8", "in 1 of 2 values"),
        ("pt", b"\0\1", b"\0\1", "out.pt is not UTF-8 text"),
    ],
    ids=range(41),
)
def test_each_format_agrees_or_says_why_not(project, suffix, ours, golden, reason):
    assert_verdict(judged(project, suffix, ours, golden), reason)


class Marker:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize("suffix", ["npy", "npz", "pickle.npy"])
def test_nothing_is_unpickled(project, suffix):
    objects = np.array([Marker()])
    content = {"npy": npy(objects), "npz": npz(a=objects), "pickle.npy": pickle.dumps(Marker())}[suffix]
    assert re.search("never unpickles|not an array", judged(project, suffix, content, content).reason)
    assert not (project.root / "unpickled").exists()


@pytest.mark.parametrize("suffix", ["txt", "json"])
@pytest.mark.parametrize(
    ("tolerances", "reason"), [({"atol": 1}, ""), ({"rtol": 1e-5}, ""), ({"atol": 0.1}, "off by 1")]
)
def test_integers_get_only_the_tolerance_that_was_written(project, suffix, tolerances, reason):
    assert_verdict(judged(project, suffix, "150001", "150000", **tolerances), reason)


def repeated(odd, **options):
    """Each job writes 1.0 in three repeats, but for the one that `odd` names."""
    command = f"echo >> {{{{ p }}}}; [ {{{{ p }}}}$(wc -l < {{{{ p }}}}) = {odd} ] && echo 2.0 || echo 1.0"
    file = "{{ job.dir }}/o.txt"
    step = Step(f"({command}) > {file}", repeat=3, against={"p": "a"}, agree={"file": file})
    return run_steps({"s": step}, {"p": ["a", "b"]}, **options).jobs


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        ("none", ""),
        ("b1", "o.txt of repeat 1 differs from that of p=a in 1 of"),
        ("b3", "o.txt differs from that of p=a in 1 of"),
        ("a2", "o.txt differs from that of p=a in repeat 2"),
    ],
)
def test_every_repeat_of_both_jobs_must_agree(project, odd, reason):
    assert_verdict(repeated(odd)[1], reason)


def test_a_reused_reference_keeps_its_repeats_and_runs_again_without_them(project):
    repeated("a1", out="run")
    reference, variant = repeated("a1", out="run", resume=True)
    assert reference.reused and "in repeat 1" in variant.reason
    for copy in project.root.glob("run/jobs/*.repeats/*"):
        copy.unlink()
    reference, variant = repeated("a1", out="run", resume=True)
    assert (reference.reused, variant.status) == (False, "passed")


def test_a_file_left_over_never_agrees(project):
    assert judged(project, "txt", "1", "1").status == "passed"
    [job] = run_steps({"s": Step("true", agree={"file": "out.txt", "with": "golden.txt"})}).jobs
    assert job.reason == "agree: out.txt is left over from an earlier run"


@pytest.mark.parametrize("suffix", ["txt", "json"])
def test_a_difference_shows_no_part_of_a_secret(project, monkeypatch, suffix):
    monkeypatch.setenv("API_TOKEN", secret := "hunter/" * 30)
    job = judged(project, suffix, json.dumps({"a": secret}), '{"a": "b"}')
    assert ("***" in job.reason, "hunter" in job.reason) == (True, False)


def test_arrays_without_numpy_are_refused_before_anything_runs(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    monkeypatch.setattr(preflight, "_has_numpy", preflight._has_numpy.__wrapped__)
    with pytest.raises(tipc.TipcError, match=r"tipc\[numpy\]"):
        judged(project, "npy", b"", b"")
    assert judged(project, "txt", "1", "1").status == "passed"


def test_a_long_comparison_holds_up_neither_other_jobs_nor_an_interrupt(project):
    # 128 GB of zeros, which take no room on disk.
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**35,)})
    project.write("header", header.getvalue())
    project.write(
        "m.toml",
        f"""
        axes.n = [1, 2, 3, 4, 5, 0]
        [steps.s]
        run = "cp header {{{{ n }}}}.npy; truncate -s +{2**37} {{{{ n }}}}.npy"
        against.n = 0
        agree.file = "{{{{ n }}}}.npy"
        [steps.other]
        over = []
        run = "echo v=1"
        metrics.v.label = "v"
        [steps.last]
        needs = ["other"]
        run = "echo > done"
        """,
    )
    process = project.start("run", "m.toml", "--out", "run")
    project.wait_for_line("done")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    for path in project.root.glob("*.npy"):
        path.unlink()
    assert [project.statuses()[f"m:s:n={n}"] for n in range(6)] == ["passed", *["cancelled"] * 5]
