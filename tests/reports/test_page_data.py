"""What the HTML page is told about earlier runs."""

import pytest
from journals import job, results
from support import run_steps

import tipc
from tipc.model.past import Past, PastResult, PastRun
from tipc.reports.page_data import page_data


@pytest.mark.parametrize(
    ("facts", "accepted", "kinds"),
    [
        ({"metrics": {"ips": 70.0}}, 0, ["worse"]),
        ({"metrics": {"ips": None}}, 0, ["worse"]),
        ({"metrics": {"ips": 130.0}}, 0, ["better"]),
        ({"metrics": {"ips": 100.5}}, 0, []),
        ({"metrics": {"ips": 70.0}, "tolerances": {"ips": "50%"}}, 0, []),
        ({"metrics": {"ips": 70.0}, "reused": True}, 0, ["worse"]),
        ({"metrics": {"ips": 70.0}}, 8, []),
    ],
)
def test_a_metric_is_news_only_beyond_its_noise_since_it_was_last_accepted(facts, accepted, kinds):
    earlier = [PastResult(PastRun(night), "passed", 1.0, {"ips": 100.0 + night % 2}) for night in range(10)]
    now = job(better={"ips": "higher"}, **facts)
    moves = page_data(results([now], started=10, past={now.id: Past(earlier, accepted=accepted)}))["moves"]
    assert [move["kind"] for move in moves] == kinds


def test_the_largest_change_comes_first():
    past = Past([PastResult(PastRun(night), "passed", 1.0, {"ips": 100.0}) for night in range(10)])
    jobs = [job(params={"n": n}, metrics={"ips": ips}) for n, ips in enumerate((95.0, 50.0, 120.0))]
    moves = page_data(results(jobs, started=10, past={each.id: past for each in jobs}))["moves"]
    assert [move["job"] for move in moves] == [1, 2, 0]


@pytest.mark.parametrize(
    ("printed", "check"),
    [
        ("v=0.5", {"min": 0.8}),
        ("v=nan", {"min": 0.8}),
        ("v=None", {"min": 0.8}),
        ("v=0.5", {"within": "1%"}),
        ("v=0.5", {"min_ratio": 0.9}),
        ("v=1 ms", {"within": "1%"}),
        ("v=9; echo v=1", {"take": "curve", "max": 2}),
        ("v=1; echo v=1", {"take": "curve", "within": "1%"}),
    ],
)
def test_the_page_marks_the_metric_that_each_kind_of_check_fails(project, printed, check):
    """The page finds these metrics by the wording of the checks' messages, so the real checks have to run."""
    step = tipc.Step(
        f"echo sound=1; if [ {{{{ p }}}} = fp32 ]; then echo v=1; else echo {printed}; fi",
        against={"p": "fp32"},
        metrics={"sound": {"label": "sound", "within": "1%"}, "v": {"label": "v", **check}},
    )
    jobs = page_data(run_steps({"s": step}, axes={"p": ["fp32", "int8"]}))["jobs"]
    assert [each.get("brokenMetrics") for each in jobs] == [None, ["v"]]


def test_a_broken_metric_is_not_taken_for_one_with_a_similar_name():
    reason = "top1 is 1, below the min 5; a.b is 1, below the min 5"
    failed = job("failed", metrics=dict.fromkeys(("top", "top1", "val.top1", "a.b", "a-b", "b"), 1.0), reason=reason)
    assert page_data(results([failed]))["jobs"][0]["brokenMetrics"] == ["top1", "a.b"]
