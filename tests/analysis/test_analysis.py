import random

import pytest
from journals import combinations, job, jobs_failing_where, results

from tipc.analysis.failures import analyse
from tipc.analysis.final_error import final_error
from tipc.model.values import TypedFloat

GRID = combinations(model=["a", "b", "c", "d"], amp=[False, True], batch=[1, 2, 4])


def findings(jobs):
    return [finding for group in analyse(results(jobs)).groups for finding in group.findings]


def sentences(jobs):
    return [finding.sentence(str) for finding in findings(jobs)]


def meets(result, clause):
    return all(axis in result.params and str(result.params[axis]) in values for axis, values in clause)


def random_rows(dice):
    return combinations(**{f"axis{n}": range(dice.randint(2, 4)) for n in range(dice.randint(3, 5))})


def plant(dice, rows):
    row = dice.choice(rows)
    return {axis: row[axis] for axis in dice.sample(sorted(row), dice.randint(1, 2))}


def named(finding):
    return {axis: int(value) for axis, (value,) in finding.conditions}


@pytest.mark.parametrize("seed", range(40))
def test_names_the_planted_cause(seed):
    dice = random.Random(seed)
    cause = plant(dice, rows := random_rows(dice))
    jobs = jobs_failing_where(lambda row: cause.items() <= row.items() and f"OSError: {dice.random()}", rows)
    (finding,) = findings(jobs)
    assert named(finding) == cause
    assert finding.separates and not finding.alternatives


@pytest.mark.parametrize("same_error", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_names_two_independent_causes(seed, same_error):
    dice = random.Random(seed)
    rows = combinations(**{axis: range(dice.randint(2, 3)) for axis in "abcde"})
    causes = [plant(dice, combinations(a=range(2), b=range(2))), plant(dice, combinations(c=range(2), d=range(2)))]
    errors = ["KeyError", "KeyError" if same_error else "OSError"]
    jobs = jobs_failing_where(
        lambda row: next((e for e, cause in zip(errors, causes, strict=True) if cause.items() <= row.items()), ""), rows
    )
    assert sorted(map(named, findings(jobs)), key=sorted) == causes


@pytest.mark.parametrize("seed", range(60))
def test_every_claim_is_true_of_random_results(seed):
    dice = random.Random(seed)
    rows = random_rows(dice)
    statuses = ["passed"] * dice.randint(0, 8) + ["failed", "failed", "blocked", "cancelled"]
    jobs = [job(dice.choice(statuses), row) for row in dice.sample(rows, dice.randint(8, len(rows)))]
    jobs[0].status, jobs[0].reason = "failed", "exit status 1"
    failures, passes = ([each for each in jobs if each.status == status] for status in ("failed", "passed"))
    found = findings(jobs)
    assert found
    for finding in found:
        assert (finding.failures, finding.passes) == (len(failures), len(passes))
        for clause in filter(None, [finding.conditions, *finding.alternatives]):
            assert sum(meets(each, clause) for each in failures) == finding.matching_failures
            assert sum(meets(each, clause) for each in passes) == finding.matching_passes


def test_the_sentence_for_one_cause():
    jobs = jobs_failing_where(lambda row: row["model"] == "b" and row["amp"], GRID)
    assert sentences(jobs) == ["all 3 failures have model=b and amp=True, and no pass of train has both"]


def test_several_values_of_one_axis():
    jobs = jobs_failing_where(lambda row: row["batch"] > 1 and row["amp"], GRID)
    assert sentences(jobs) == ["all 8 failures have amp=True and (batch=2 or batch=4), and no pass of train has both"]


def test_an_axis_with_one_value_explains_nothing():
    jobs = jobs_failing_where(lambda row: row["x"] == 1, combinations(device=["gpu"], x=[1, 2]))
    assert sentences(jobs) == ["the failure has x=1, and no pass of train has that"]


def test_columns_that_vary_together_are_both_named():
    rows = [{"gpu": gpu, "use_gpu": gpu == 0, "x": x} for gpu in (-1, 0) for x in (1, 2)]
    assert sentences(jobs_failing_where(lambda row: row["use_gpu"], rows)) == [
        "both failures have gpu=0, and no pass of train has that (the results fit these just as well: use_gpu=True)"
    ]


def test_jobs_that_did_not_run_are_no_evidence():
    jobs = [job(status, {"x": x}) for x, status in enumerate(["failed", "blocked", "cancelled", "skipped"])]
    jobs.append(job("passed", {"x": 9}, step="other"))
    assert sentences(jobs) == ["no job of train passed, so there is nothing to compare with"]


def test_passes_in_another_file_are_no_evidence():
    jobs = jobs_failing_where(lambda row: row["amp"], GRID) + jobs_failing_where(lambda _: "", GRID, source="n.toml")
    assert sentences(jobs) == ["all 12 failures have amp=True, and no pass of train in the same file has that"]


def test_a_value_that_passes_share_is_not_blamed():
    rows = combinations(amp=[False, True], seed=range(20))
    assert sentences(jobs_failing_where(lambda row: row["amp"] and row["seed"] < 18, rows)) == [
        "all 18 failures have amp=True, but so do 2 of the 22 passes of train"
    ]


def test_an_error_in_two_steps_is_explained_for_each():
    jobs = [each for step in ("fit", "test") for each in jobs_failing_where(lambda r: r["amp"], GRID, step=step)]
    assert [text[:28] for text in sentences(jobs)] == ["in fit, all 12 failures have", "in test, all 12 failures hav"]


@pytest.mark.parametrize(("bad", "good"), [(TypedFloat("3.10"), TypedFloat("3.1")), (True, 1)])
def test_values_are_told_apart_as_they_print(bad, good):
    jobs = [job("failed", {"x": bad}), job("passed", {"x": good})]
    assert sentences(jobs) == [f"the failure has x={bad}, and no pass of train has that"]


def test_one_cause_behind_different_errors():
    jobs = jobs_failing_where(lambda row: row["amp"] and ("KeyError" if row["batch"] == 1 else "OSError"), GRID)
    (finding,) = analyse(results(jobs)).overall
    assert finding.sentence(str) == "all 12 failures have amp=True, and no pass of train has that"


def test_a_hundred_thousand_jobs():
    rows = combinations(**dict.fromkeys("abcde", range(10)))
    found = findings(jobs_failing_where(lambda row: row["a"] == 3 or row["c"] == row["e"] == 7, rows))
    assert list(map(named, found)) == [{"a": 3}, {"c": 7, "e": 7}]


TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 3, in <module>\n    raise error\n'
TORCHRUN = f"""W0101 10:00:00.1 7 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 8 signal SIGTERM
E0101 10:00:00.2 7 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 0
{TRACEBACK}torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
============================================================
train.py FAILED
Failures:
  <NO_OTHER_FAILURES>
Root Cause (first observed failure):
[0]:
  error_file: <N/A>
============================================================"""


@pytest.mark.parametrize(
    ("tail", "error"),
    [
        (f"{TRACEBACK}KeyError: 'a'\n\nDuring handling of it:\n\n{TRACEBACK}OSError: b\nbye", "OSError: b"),
        ("ValueError: bad\n  [Hint: Expected error == 0]\nLAUNCH ERROR Container failed !!!", "ValueError: bad"),
        (f"[rank0]: torch.OutOfMemoryError: full\n{TORCHRUN}", "torch.OutOfMemoryError: full"),
        (TORCHRUN, "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"),
        (f"OSError: inner\n{TRACEBACK}subprocess.CalledProcessError: Command 'x' returned 1", "OSError: inner"),
        (
            "bash: line 1: pyton: command not found\nsrun: error: task 0: Exited",
            "bash: line 1: pyton: command not found",
        ),
        ("cannot open the data\nclosing\nmake: *** [all] Error 1", "cannot open the data"),
        ("epoch 1 error: 0.25\nboom", "exit status 1, after: boom"),
        ("", "exit status 1"),
    ],
)
def test_the_final_error(tail, error):
    assert final_error(job("failed", tail=tail)) == error


@pytest.mark.parametrize(
    ("status", "reason"),
    [("timeout", "timed out after 5 s"), ("failed", "exit status 137 (SIGKILL)"), ("failed", "loss was not found")],
)
def test_ordinary_output_is_not_taken_for_the_error(status, reason):
    assert final_error(job(status, reason=reason, tail="epoch 3")) == reason


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        ("OSError: tried 20.5 MiB at 0x7f3a on cuda:0", "OSError: tried 1 GiB at 0xbeef on cuda:1", True),
        ("OSError: no file '/data/a/x.txt'", "OSError: no file 'out/b=1/y.bin'", True),
        ("KeyError: resnet has no head", "KeyError: vit_b has no head", True),
        ("KeyError: resnet has no head", "KeyError: resnet has no head", True),
        ("KeyError: 'head'", "KeyError: 'neck'", False),
        ("epoch 1", "epoch 2", True),
        ("KeyError: 1", "IndexError: 1", False),
    ],
)
def test_grouping(first, second, together):
    jobs = [job("failed", {"model": "resnet"}, tail=first), job("failed", {"model": "vit_b"}, tail=second)]
    assert len(analyse(results(jobs)).groups) == (1 if together else 2)


def test_silent_failures_are_grouped_by_exit_status():
    jobs = [job("failed", {"x": x}, reason=f"exit status {code}") for x, code in enumerate([1, 2, 2])]
    assert [group.error for group in analyse(results(jobs)).groups] == ["exit status 2", "exit status 1"]


def test_the_lines_shown_include_an_error_that_a_launcher_buried():
    (group,) = analyse(results([job("failed", tail=f"{TRACEBACK}OSError: real\n{TORCHRUN}")])).groups
    assert "OSError: real" in group.last_lines(8)


def placed(fails, rows=GRID, nodes=("a",), width=1):
    """The jobs go round four cards of each node. `fails` takes a combination, a node and cards, and gives an error."""
    jobs = []
    for number, row in enumerate(rows):
        node, cards = nodes[number // 4 % len(nodes)], tuple(str((number * width + n) % 4) for n in range(width))
        error = fails(row, node, cards)
        jobs.append(job("failed" if error else "passed", row, node=node, gpus=cards, tail=str(error or "")))
    return jobs


SEEDS = combinations(seed=range(48))


@pytest.mark.parametrize(
    ("fails", "options", "expected"),
    [
        (
            lambda row, node, cards: "2" in cards,
            {},
            "all 12 failures ran on card 2, and none of the 36 passes of train did",
        ),
        (lambda row, node, cards: "2" in cards, {"rows": SEEDS[:16]}, "all 4 failures ran on card 2"),
        (lambda row, node, cards: "2" in cards and row["seed"] > 9, {}, "card 2, and 2 of the 38 passes"),
        (lambda row, node, cards: "2" in cards, {"width": 2}, "just as well: card 3"),
        (lambda row, node, cards: node == "b", {"nodes": "abc"}, "all 16 failures ran on node b,"),
        (lambda row, node, cards: (node, *cards) == ("b", "1"), {"nodes": "ab"}, "ran on card 1 of node b,"),
    ],
)
def test_blames_a_card_or_a_node(fails, options, expected):
    (sentence,) = sentences(placed(fails, **{"rows": SEEDS} | options))
    assert expected in sentence


def test_a_card_does_not_displace_an_axis_value():
    rows = combinations(seed=range(8), model="abcd")  # each model always gets the same card
    assert sentences(placed(lambda row, *_: row["model"] == "c", rows)) == [
        "all 8 failures have model=c, and no pass of train has that (the results fit these just as well: card 2)"
    ]
    rows = combinations(model="abcdef", seed=range(9))
    card, model = sentences(placed(lambda row, node, cards: row["model"] == "c" or "1" in cards, rows))
    assert "card 1" in card and "model=c" in model


def test_jobs_that_fail_at_once_on_the_free_card_do_not_get_it_blamed():
    jobs = placed(lambda *_: False, combinations(model="cdef", seed=range(9)))
    jobs += [job("failed", row, node="a", gpus=("0",)) for row in combinations(model="ab", seed=range(9))]
    jobs += [job("failed", row, step="export", node="a", gpus=("0",)) for row in SEEDS]
    analysis = analyse(results(jobs))
    assert not any(finding.blames_a_place for finding in findings(jobs) + analysis.overall)


def test_failures_at_random_seldom_get_a_place_blamed():
    dice = random.Random(0)
    runs = [placed(lambda *_: dice.random() < 0.15, SEEDS, nodes="ab") for _ in range(200)]
    assert sum(any(finding.blames_a_place for finding in findings(jobs)) for jobs in runs) <= 4


def test_a_card_is_blamed_across_steps_and_errors():
    jobs = [job(step=f"good{number}", gpus=(str(number % 3),)) for number in range(15)]
    jobs += [job("failed", step=name, gpus=("3",), tail=f"{name}Error: no") for name in ("Key", "OS", "Type", "Value")]
    (finding,) = analyse(results(jobs)).overall
    assert finding.sentence(str) == "all 4 failures ran on card 3, and none of the 15 passes did"
