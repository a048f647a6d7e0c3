"""References, metrics and the tests inside jobs, in every report."""

import json
import re

import pytest
from journals import AWKWARD, combinations, job, results, write_run
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from support import run_steps

from tipc import Step, TipcError
from tipc.analysis.failures import analyse
from tipc.analysis.verdicts.comparison import compare
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.model.results import Case, FailedAttempt
from tipc.reports.html_report import html_report
from tipc.reports.json_report import json_report
from tipc.reports.junit import junit
from tipc.reports.markdown import markdown
from tipc.reports.merge import read_merged
from tipc.reports.metric_tables import beside_reference, metric_tables
from tipc.reports.summary import summary

ROWS = combinations(numpy=[1, 2], device=["cpu", "gpu"], seed=[0, 1])


def job_with_tests(row, errors, reason="exit status 1; ", **facts):
    """`errors` has for each test its error, or nothing if it passes."""
    tests = [Case(name, "t", "failed" if error else "passed", 0.5, error or "") for name, error in errors.items()]
    if not (failed := [case.name for case in tests if case.status == "failed"]):
        return job("passed", row, tests=tests, **facts)
    return job("failed", row, tests=tests, reason=f"{reason}{len(failed)} of {len(tests)} tests failed: …", **facts)


def two_faults(**facts):
    def errors(row):
        cast, speed = row["numpy"] == 2 and "TypeError: cannot cast", row["device"] == "gpu" and f"{row['seed']} s late"
        return {"test_cast": cast, "test_speed": speed, "test_fine": None}

    return results([job_with_tests(row, errors(row), **facts) for row in ROWS])


def sentences(run):
    groups, overall = analyse(run)
    return [finding.sentence(str) for finding in [*(each for group in groups for each in group.findings), *overall]]


def page_data(run):
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', html_report(run), re.DOTALL)[1])


def test_each_test_is_traced_to_its_own_cause_although_both_fail_in_the_same_jobs():
    run = two_faults()
    assert sorted(sentences(run)) == [
        "test_cast fails wherever numpy=2 (4 jobs), and passes in 4 jobs without that",
        "test_speed fails wherever device=gpu (4 jobs), and passes in 4 jobs without that",
    ]
    assert "test_cast failed in 4 jobs: TypeError: cannot cast" in summary(run)
    assert summary(run).endswith("; tests: 8 failed, 16 passed\n")
    assert "`test_cast` fails wherever `numpy=2`" in markdown(run)
    report = json.loads(json_report(run))
    assert [group["tests"] for group in report["failures"]] == [["test_speed"], ["test_cast"]]
    assert report["jobs"][-1]["tests"][0]["message"] == "TypeError: cannot cast"
    assert [group["tests"] for group in page_data(run)["groups"]] == [["test_speed"], ["test_cast"]]
    assert [name.rpartition(".")[2] for name in page_data(run)["testNames"]].count("test_speed") == 1


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (lambda row: "boom", "test_a passed in no job of train"),
        (lambda row: row == ROWS[0] and "boom", "fails wherever numpy=1 and device=cpu and seed=0 (1 job)"),
        (lambda row: row["numpy"] == 2 and ("boom", "bang")[row["seed"]], "fails wherever numpy=2 (4 jobs)"),
        (lambda row: (row["numpy"] == 2 or row["seed"]) and "boom", "wherever seed=1 (4 of its 6 failures)"),
        (lambda row: row in (ROWS[0], ROWS[3]) and "boom", "only where numpy=1 (2 jobs), but passes in 2 of the jobs"),
    ],
)
def test_a_sentence_about_a_test_claims_only_what_holds(error, said):
    found = sentences(results([job_with_tests(row, {"test_a": error(row)}) for row in ROWS]))
    assert any(said in text for text in found), found


def test_tests_that_fare_alike_are_one_group_and_a_crash_is_still_a_failure_of_its_own():
    jobs = [job_with_tests(row, dict.fromkeys("abcdefg", row["numpy"] == 2 and "ImportError")) for row in ROWS[:-1]]
    jobs.append(job_with_tests(ROWS[-1], dict.fromkeys("abcdefg", "ImportError"), "exit status 139 (SIGSEGV); "))
    together, crash = analyse(results(jobs)).groups
    assert together.title(str) == "a, b, c, d, e and 2 more failed in 4 jobs: ImportError"
    assert (crash.tests, "SIGSEGV" in crash.error) == ((), True)


@pytest.mark.parametrize("allowed", [False, True])
def test_junit_has_each_test_of_each_job_once(allowed):
    cases = [case for suite in JUnitXml.fromstring(junit(two_faults(allow_failure=allowed)).encode()) for case in suite]
    assert len({(case.classname, case.name) for case in cases}) == len(cases) == 8 + 24
    casts = [[type(each).__name__ for each in case.result] for case in cases if case.name == "test_cast"]
    assert casts == [[]] * 4 + [["Skipped" if allowed else "Failure"]] * 4


def variants():
    def pair(model, ips):
        reference = job("passed", {"p": "fp32", "model": model}, metrics={"ips": 1000.0})
        return job("passed", {"p": "int8", "model": model}, metrics={"ips": ips}, reference=reference.id), reference

    (one, its), (other, others) = pair("a", 1812.3456), pair("b", 996.04)
    return results([one, other, its, others])


def test_every_report_shows_a_variant_beside_its_reference():
    run = variants()
    [table], _ = metric_tables(run)
    assert [table.heading, *table.rows] == [
        ["step", "p", "model", "against", "ips"],
        ["train", "fp32", "a", "", "1,000"],
        ["train", "int8", "a", "p=fp32", "1,812 (1.81x)"],
        ["train", "fp32", "b", "", "1,000"],
        ["train", "int8", "b", "p=fp32", "996 (-0.4%)"],
    ]
    assert all("1,812 (1.81x)" in report(run) for report in (summary, markdown, junit))
    first = json.loads(json_report(run))["jobs"][0]
    assert (first["reference"], first["reference_metrics"]) == ("m:train:p=fp32:model=a", {"ips": 1000})
    assert page_data(run)["jobs"][0]["reference"] == 2


@pytest.mark.parametrize(
    ("value", "base", "text"),
    [
        (0.912345678, None, "0.9123"),
        (1.23456e-7, 1.23456e-7, "1.235e-07 (same)"),
        (12345678.9, 1, "12,345,679 (1.23e+07x)"),
        (None, 1, "NaN"),
        (2, 0, "2 (+2)"),
        (-150, -100, "-150 (-50%)"),
    ],
)
def test_numbers_are_rounded_for_reading(value, base, text):
    assert beside_reference(job(metrics={"v": value}), "v", job(metrics={"v": base})) == text


def test_a_large_step_leaves_room_in_the_table_for_a_small_one():
    jobs = [job("passed", {"n": n}, metrics={"v": 1}) for n in range(500)] + [job(step="last", metrics={"v": 2})]
    tables, note = metric_tables(results(jobs))
    assert ([len(table.rows) for table in tables], "441 jobs" in note) == ([59, 1], True)


def test_variants_that_only_lack_their_reference_are_not_blamed(project):
    step = Step("echo 'OSError: no data'; [ {{ p }} != fp32 ]", against={"p": "fp32"})
    run = run_steps({"s": step, "next": Step("true", needs=["s"])}, {"p": ["int8", "bf16", "fp32"]})
    [cause] = json.loads(json_report(run))["failures"]
    assert (cause["error"], cause["jobs"], len(cause["followers"])) == ("OSError: no data", ["m:s:p=fp32"], 5)
    said = "as a result, 3 jobs did not run and 2 variants failed for want of a reference"
    assert all(said in report(run) and "a needed job" not in report(run) for report in (summary, markdown))


def test_variants_of_a_reference_that_may_fail_are_a_cause_of_their_own(project):
    step = Step("[ {{ p }} != fp32 ]", against={"p": "fp32"}, allow_failure={"when": "p == 'fp32'"})
    run = run_steps({"s": step, "next": Step("true", needs=["s"])}, {"p": ["int8", "bf16", "fp32"]})
    [cause] = analyse(run).groups
    assert (len(cause.jobs), len(cause.followers), cause.findings) == (2, 2, [])
    assert "1 job did not run, because a needed job failed" in summary(run)


def test_a_pass_where_failure_was_allowed_is_pointed_out(project):
    run = run_steps({"s": Step("true", allow_failure={"when": "n == 2"})}, {"n": [1, 2]})
    assert "1 job passed unexpectedly, although allow_failure is set\n  m:s:n=2: passed" in summary(run)
    assert all("may no longer be needed" in report(run) for report in (markdown, junit, html_report))
    assert run.ok


def test_the_json_report_has_each_earlier_attempt_also_in_merged_runs(project):
    step = Step("[ -e tried ] || { touch tried; echo 'KeyError: x'; exit 3; }", retries=1)
    run_steps({"s": step}, out="one")
    write_run(project, "other", [job()])
    for folders in (["one"], ["one", "other"]):
        run = read_merged([project.root / folder for folder in folders])
        [earlier] = json.loads(json_report(run))["jobs"][0]["earlier_attempts"]
        assert (earlier["error"], earlier["exit_code"], earlier["tail"]) == ("KeyError: x", 3, "KeyError: x")
        assert project.read(earlier["log"]) == "KeyError: x\n"


@pytest.mark.parametrize(("given", "worse"), [([], False), (["w=0"], False), (["v=1%"], True), (["0"], True)])
def test_compare_takes_the_tolerance_of_the_matrix_where_it_is_given_none(project, given, worse):
    metrics = {"v": {"label": "v", "better": "higher", "tolerance": "5%"}, "w": {"label": "w"}}
    base, new = (run_steps({"s": Step(f"echo v={value} w=1", metrics=metrics)}) for value in (100, 95))
    assert [change.kind for change in compare(base, new, Tolerances(given)).changes] == ["worse"] * worse


def test_awkward_text_stays_text(project):
    tests = [Case(AWKWARD, AWKWARD, "failed", 0.0, AWKWARD, AWKWARD)]
    reference = job("passed", {"x": AWKWARD}, metrics={AWKWARD: 1}, tests=[tests[0]._replace(status="passed")])
    facts = {"tests": tests, "agreed": [AWKWARD], "earlier_attempts": [FailedAttempt(AWKWARD, 1, AWKWARD, AWKWARD)]}
    write_run(
        project, "run", [reference, job("failed", {"x": 1}, reference=reference.id, metrics={AWKWARD: 2}, **facts)]
    )
    run = read_merged([project.root / "run"])
    assert re.search(r"[\x00\x07\x1b]", summary(run)) is None
    assert "<img" not in MarkdownIt().enable("table").render(markdown(run)) + html_report(run)
    assert JUnitXml.fromstring(junit(run).encode()).failures == 2


@pytest.mark.parametrize("damage", [{"tests": [{"name": 1}]}, {"tests": [3]}, {"tolerances": {"v": "x"}}])
def test_a_journal_with_damaged_tests_gets_a_message(project, damage):
    write_run(project, "run", [job()])
    first, line = project.journal()
    project.write("run/results.jsonl", f"{json.dumps(first)}\n{json.dumps(line | damage)}\n")
    with pytest.raises(TipcError, match="not a line that tipc wrote"):
        read_merged([project.root / "run"])
