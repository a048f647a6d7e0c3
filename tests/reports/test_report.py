import json
import re
import shutil
from itertools import product

import pytest
from journals import AWKWARD, awkward_jobs, combinations, job, jobs_failing_where, results, write_run
from markdown_it import MarkdownIt

from tipc.reports.markdown import markdown
from tipc.reports.timeline import lanes

FORMATS = ["table", "markdown", "junit", "html", "json"]
MATRIX = """
    axes.version = [3.1, 3.10, 3.11, 3.12]

    [steps.prepare]
    over = []
    run = "test -z $BREAK"

    [steps.test]
    needs = ["prepare"]
    over = ["version"]
    run = "echo loss=nan; test {{ version }} != 3.10"
    metrics.loss = { pattern = 'loss=(.*)' }
"""


def report(project, *folders):
    text = project.tipc("report", *folders, "--format", "json").stdout
    return json.loads(text, parse_constant=pytest.fail, parse_float=str)


def test_json_of_the_latest_run(project):
    project.write("m.toml", MATRIX)
    project.tipc("run", "m.toml", status=1)
    data = report(project)
    assert (data["ok"], data["verdict"], data["total"]) == (False, "failed", 5)
    assert data["steps"] == {"prepare": {"passed": 1}, "test": {"passed": 3, "failed": 1}}
    assert data["failures"][0]["findings"][0]["values"] == {"version": ["3.10"]}
    failed = data["jobs"][2]
    assert (failed["params"], failed["metrics"]) == ({"version": "3.10"}, {"loss": None})
    assert project.read(failed["log"]) == "loss=nan\n"


def test_reports_need_only_the_journal_and_hold_no_environment(project):
    project.write("m.toml", MATRIX)
    secret = {"API_KEY": "hunter2"}
    project.tipc("run", "m.toml", "--out", "run", status=1, env=secret)
    shutil.rmtree(project.root / "run/logs")
    (project.root / "m.toml").unlink()
    for style in FORMATS:
        text = project.tipc("report", "run", "--format", style, env=secret).stdout
        assert "loss=nan" in text
        assert "hunter2" not in text


def test_a_run_that_is_still_going(project):
    project.write("m.toml", 'axes.n = [0, 60, 61]\n[steps.wait]\nrun = "echo go > at{{ n }}; sleep {{ n }}"\n')
    project.start("run", "m.toml", "--out", "run")
    project.wait_for_line("at60")
    data = report(project, "run")
    assert (data["verdict"], data["unfinished"], data["running"]) == ("unfinished", 2, ["m:wait:n=60"])
    for style in FORMATS[:-1]:
        assert "1 passed, 2 unfinished (3 jobs" in project.tipc("report", "--format", style).stdout


@pytest.mark.parametrize("style", FORMATS)
def test_a_run_that_was_killed_during_its_first_line_of_results(project, style):
    write_run(project, "run", [], total=3)
    project.write("run/results.jsonl", project.read("run/results.jsonl") + '{"event": "finis')
    assert "unfinished" in project.tipc("report", "run", "--format", style).stdout


def test_shards_merge_and_count_a_shared_job_once(project):
    project.write("m.toml", MATRIX)
    project.tipc("run", "m.toml", "--shard", "1/2", "--out", "one")
    project.tipc("run", "m.toml", "--shard", "2/2", "--out", "two", status=1)
    data = report(project, "one", "two", "./one/results.jsonl")
    assert (data["total"], data["unfinished"], data["counts"]) == (5, 0, {"passed": 4, "failed": 1})
    assert all((project.root / each["log"]).is_file() for each in data["jobs"])


@pytest.mark.parametrize("folders", [("one", "two"), ("two", "one")])
def test_a_pass_in_one_shard_does_not_hide_a_failure_in_another(project, folders):
    project.write("m.toml", MATRIX)
    project.tipc("run", "m.toml", "--shard", "1/2", "--out", "one")
    project.tipc("run", "m.toml", "--shard", "2/2", "--out", "two", status=1, env={"BREAK": "1"})
    data = report(project, *folders)
    assert (data["total"], data["counts"]) == (5, {"failed": 1, "passed": 2, "blocked": 2})
    assert data["jobs"][0]["log"].startswith("two/logs/")


def test_an_unfinished_shard_leaves_the_whole_unfinished(project):
    write_run(project, "one", [job(step="prepare"), job(params={"n": 1})])
    write_run(project, "two", [job(step="prepare")], total=2)
    data = report(project, "one", "two")
    assert (data["ok"], data["total"], data["unfinished"]) == (False, 3, 1)


def test_the_same_id_in_two_modes_is_two_jobs(project):
    write_run(project, "one", [job()], mode="lite")
    write_run(project, "two", [job("failed")], mode="whole")
    data = report(project, "one", "two")
    assert [each["id"] for each in data["jobs"]] == ["m:train@lite", "m:train@whole"]
    assert data["failures"][0]["findings"][0]["values"] == {"mode": ["whole"]}


@pytest.mark.parametrize(
    ("name", "start"), [("a/b.html", "<!doctype"), ("r.xml", "<?xml"), ("r.md", "## "), ("r.json", "{"), ("r", "step")]
)
def test_the_suffix_of_the_file_picks_the_format(project, name, start):
    write_run(project, "run", [job()])
    assert project.tipc("report", "run", "-o", name).stdout == ""
    assert project.read(name).startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no run has been started"),
        (["nowhere"], "nowhere is not a run folder"),
        (["empty"], "records no run"),
        (["other"], "is not a tipc journal"),
        (["edited"], "results.jsonl:2: not a line that tipc wrote (unknown status 'fine')"),
        (["run", "-o", "run"], "it is a folder"),
        (["run", "-o", "run/results.jsonl"], "tipc reads that file"),
        (["run", "-o", "run/results.jsonl/x"], "Not a directory"),
    ],
)
def test_bad_input(project, arguments, message):
    write_run(project, "run", [job()])
    write_run(project, "edited", [job("fine")])
    project.write("empty/results.jsonl", "")
    project.write("other/results.jsonl", "hello\n")
    assert message in project.tipc("report", *arguments, status=2).stderr


def test_json_returns_users_text_unchanged(project):
    write_run(project, "run", awkward_jobs())
    first = report(project, "run")["jobs"][0]
    assert first["tail"] == first["params"]["x"] == AWKWARD


def test_html_holds_users_text_only_as_data(project):
    write_run(project, "run", awkward_jobs(), sources=[AWKWARD], mode=AWKWARD)
    page = project.tipc("report", "run", "--format", "html").stdout
    assert page.count("</script") == 3
    assert "<img" not in page and "<!--" not in page
    assert json.loads(re.search(r'application/json">(.*)</script>', page)[1])["jobs"][0]["tail"] == AWKWARD


def outside_code(text):
    """What a Markdown renderer takes for prose or for HTML."""
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    return " ".join(leaf.content for leaf in leaves if leaf.type not in ("code_inline", "fence"))


def test_markdown_keeps_users_text_inside_code():
    text = markdown(results(awkward_jobs(), mode=AWKWARD))
    assert "@someone" in text
    assert not re.search(r"@someone|script|<img|[`|\x00-\x09]", outside_code(text))


@pytest.mark.parametrize("errors", [1, 30, 3000])
def test_markdown_fits_in_a_github_comment(errors):
    rows = combinations(a=range(errors), b=range(3000 // errors))
    names = ["".join(letters) for letters in product("ABCDEFGHIJKLMNOP", repeat=3)]  # errors are grouped without digits
    jobs = jobs_failing_where(lambda row: ("界" * 500 + "\n") * 39 + f"{names[row['a']]}Error", rows, rerun="x" * 3000)
    text = markdown(results(jobs))
    assert len(text.encode()) < 65_536
    assert "3,000 failed" in outside_code(text)
    assert "has them all" in outside_code(text)


def test_a_lane_is_a_card_of_a_node():
    def ran(node, cards, started):
        return job(node=node, gpus=cards, started=started, seconds=2.0)

    jobs = [ran("a", ("0", "1"), 1000), ran("b", ("0",), 1000), ran("a", (), 1000), ran("a", (), 1001)]
    assert lanes([*jobs, ran("b", ("0",), 90_000), job("blocked")]) == [
        ("a", "0", [(0, 0, 0)]),
        ("a", "1", [(0, 0, 0)]),
        ("a", "", [(2, 0, 0), (3, 1, 1)]),
        ("b", "0", [(1, 0, 0), (4, 3, 0)]),  # the long pause is cut out
    ]


def test_an_unused_card_has_an_empty_lane_and_a_result_from_another_run_has_no_bar():
    jobs = [job(gpus=("1",), started=1000, seconds=2.0), job(gpus=("0",), started=5, reused=True, reused_from="old")]
    assert lanes(jobs, pool=["0", "1", "10"]) == [("", "0", []), ("", "1", [(0, 0, 0)]), ("", "10", [])]


def test_a_start_that_was_noted_late_does_not_look_like_a_shared_card():
    [lane] = lanes([job(gpus=("0",), started=started, seconds=2.0) for started in (1000.03, 1002, 1003)])
    assert [bar.row for bar in lane.bars] == [0, 0, 1]
