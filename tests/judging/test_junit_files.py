"""Tests `junit`, which reads the results of the tests inside a job."""

import sys

import pytest
from support import run_steps

from tipc import Step
from tipc.judging.files import LARGEST_FILE

TESTS = """
    import pytest

    @pytest.fixture
    def broken_teardown():
        yield
        raise OSError("cannot tidy up")

    def test_good(): pass
    def test_bad(): assert 1 + 1 == 3
    def test_untidy(broken_teardown): pass
    def test_skipped(): pytest.skip("no card")
    @pytest.mark.xfail
    def test_known(): assert False
"""


def judged(project, content, command="cp source t.xml"):
    project.write("source", content.encode())
    [job] = run_steps({"s": Step(command, junit="t.xml")}).jobs
    return job


def test_the_tests_of_real_pytest_are_read_and_fail_a_job_that_hides_its_exit_status(project):
    project.write("test_it.py", TESTS)
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest test_it.py --junitxml=t.xml || true"
    job = judged(project, "", command)
    assert (job.status, job.reason) == ("failed", "2 of 5 tests failed: test_bad, test_untidy")
    assert [case.status for case in job.tests] == ["passed", "failed", "failed", "skipped", "skipped"]
    bad = job.failed_tests[0]
    assert (bad.classname, bad.message, "test_it.py:9" in bad.details) == ("test_it", "assert (1 + 1) == 3", True)


@pytest.mark.parametrize(
    ("content", "statuses"),
    [
        ('\ufeff<testsuite><testcase name="a" time="1,5"/></testsuite>', ["passed"]),
        (
            '\r\n<?xml version="1.0"?><testsuite xmlns="urn:x"><testcase name="a"><error/></testcase></testsuite>',
            ["failed"],
        ),
        (
            '<testsuite><testcase name="a" status="notrun"/><testcase name="b" status="fail"/></testsuite>',
            ["skipped", "failed"],
        ),
        ('<testsuite><testcase name="a"><flakyFailure message="x"/></testcase></testsuite>', ["passed"]),
        ('<testsuite><testcase name="a"><failure/><skipped/></testcase><testcase name="a"/></testsuite>', ["failed"]),
        (
            '<testsuites><testsuite name="x"><testsuite name="y"><testcase name="a"/></testsuite>'
            '<testcase name="a"><failure>boom</failure></testcase></testsuite></testsuites>',
            ["passed", "failed"],
        ),
    ],
    ids=range(6),
)
def test_other_writers_are_understood(project, content, statuses):
    job = judged(project, content)
    assert ([case.status for case in job.tests], job.failed) == (statuses, "failed" in statuses)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "is not valid XML"),
        ('<testsuite><testcase name="a"/>', "is not valid XML"),
        ('<?xml version="1.0" encoding="nonsense"?><testsuite/>', "is not valid XML"),
        ("<html/>", "is not a JUnit file"),
        ("<testsuites/>", "lists no test"),
        ('<testsuite errors="1"><testcase name="a"/></testsuite>', "reports a failure outside its tests"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite><testcase name="&b;"/></testsuite>', "has a DOCTYPE"),
    ],
)
def test_a_file_that_cannot_be_used_fails_its_job(project, content, reason):
    assert judged(project, content).reason.startswith(f"junit: t.xml {reason}")


def test_so_does_one_that_is_missing_left_over_or_too_large(project):
    assert judged(project, "", "true").reason == "junit: t.xml does not exist"
    project.write("t.xml", '<testsuite><testcase name="a"/></testsuite>')
    job = judged(project, "", "true")
    assert (job.reason, job.tests) == ("junit: t.xml is left over from an earlier run", ())
    assert "over the limit" in judged(project, "", f"truncate -s {LARGEST_FILE + 1} t.xml").reason


def test_passed_tests_do_not_excuse_a_failed_command(project):
    job = judged(project, '<testsuite><testcase name="a"/></testsuite>', "cp source t.xml; exit 3")
    assert (job.reason, len(job.tests)) == ("exit status 3", 1)


def test_no_part_of_a_secret_reaches_the_journal(project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", secret := "hunter" * 500)
    case = f'<testcase name="{secret}" classname="{secret}"><failure message="{secret}">{secret}</failure></testcase>'
    project.write("source", f"<testsuite>{case}</testsuite>")
    run_steps({"s": Step("cp source t.xml; echo $API_TOKEN", junit="t.xml", retries=1)}, out="run")
    assert "hunter" not in project.read("run/results.jsonl")
    assert project.finished()["m:s"]["tests"][0]["details"] == "***"


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ("<skipped/>", "junit: every test was skipped (a: no card)"),
        ("", ""),
        ('<skipped type="pytest.xfail"/>', ""),
        ('<skipped type="pytest.xfail" message="[NOTRUN] hangs"/>', "junit: every test was skipped (a: no card)"),
    ],
)
def test_a_job_fails_if_none_of_its_tests_ran(project, second, reason):
    cases = f'<testcase name="a"><skipped message="no card"/></testcase><testcase name="b">{second}</testcase>'
    job = judged(project, f"<testsuite>{cases}</testsuite>")
    assert (job.failed, job.reason) == (bool(reason), reason)


SUBTESTS = """
    import unittest
    import pytest

    def test_part(subtests):
        for i in range(3):
            with subtests.test(i=i):
                if i == 1: pytest.skip("odd")

    def test_whole(subtests):
        with subtests.test(): pass
        pytest.skip("no card")

    def test_bad_part(subtests):
        with subtests.test(): pytest.skip("odd")
        with subtests.test(): raise ValueError("too large")

    class Old(unittest.TestCase):
        def test_old_part(self):
            for i in range(3):
                with self.subTest(i=i):
                    if i == 1: self.skipTest("odd")

        @unittest.skip("later")
        def test_old_whole(self):
            with self.subTest(): self.skipTest("odd")
"""


def shown(job):
    return {case.name: (case.status, case.message) for case in job.tests}


def test_subtests_and_modules_of_real_pytest_are_as_it_shows_them(project):
    project.write("test_it.py", SUBTESTS)
    project.write("test_broken.py", "import absent")
    project.write("test_optional.py", "import pytest; pytest.skip('not here', allow_module_level=True)")
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest --junitxml=t.xml"
    assert shown(judged(project, "", f"{command} --continue-on-collection-errors")) == {
        "test_broken": ("failed", "collection failure: ModuleNotFoundError: No module named 'absent'"),
        "test_optional": ("skipped", "not here"),
        "test_part": ("passed", ""),
        "test_whole": ("skipped", "no card"),
        "test_bad_part": ("failed", "ValueError: too large"),
        "test_old_part": ("passed", ""),
        "test_old_whole": ("skipped", "later"),
    }
    assert judged(project, "", f"{command} test_it.py::test_part").status == "passed"
    assert judged(project, "", f"{command} test_it.py::test_part && rm test_it.py").status == "passed"


def test_ctest_fails_what_it_could_not_start(project):
    content = """<testsuite tests="5" failures="1" disabled="1" skipped="2">
        <testcase name="good" status="run"><system-out>fine</system-out></testcase>
        <testcase name="bad" status="fail"><failure message=""/><system-out>adding\nwrong sum\n</system-out></testcase>
        <testcase name="lost" status="notrun"><skipped message="Unable to find executable"/></testcase>
        <testcase name="gpu" status="notrun"><skipped message="SKIP_RETURN_CODE=77"/></testcase>
        <testcase name="off" status="disabled"><system-out>Disabled</system-out></testcase>
    </testsuite>"""
    assert shown(judged(project, content)) == {
        "good": ("passed", ""),
        "bad": ("failed", "wrong sum"),
        "lost": ("failed", "Unable to find executable"),
        "gpu": ("skipped", "SKIP_RETURN_CODE=77"),
        "off": ("skipped", "Disabled"),
    }


def test_jests_message_comes_before_its_stack_and_a_todo_is_no_pass(project):
    content = """<testsuites name="jest tests"><testsuite tests="3" failures="1" errors="0" skipped="1">
        <testcase name="good" time="0.002"/><testcase name="planned" time="0"/>
        <testcase name="off" time="0"><skipped/></testcase>
        <testcase name="bad">
        <failure>Error: not equal\nExpected: 2\n    at f (a.js:1:2)\n    at g (b.js:3:4)</failure></testcase>
    </testsuite></testsuites>"""
    assert shown(judged(project, content)) == {
        "good": ("passed", ""),
        "planned": ("skipped", "todo"),
        "off": ("skipped", ""),
        "bad": ("failed", "not equal\nExpected: 2"),
    }


def test_jest_is_told_to_report_a_test_file_that_does_not_load(project):
    project.write("source", '<testsuite><testcase name="a"/></testsuite>')
    command = 'test "$JEST_JUNIT_REPORT_TEST_SUITE_ERRORS" = true && cp source t.xml'
    assert run_steps({"s": Step(command, junit="t.xml")}).ok


@pytest.mark.parametrize(("counted", "passes"), [(0, False), (1, True)])
def test_a_todo_that_looks_like_a_quick_pass_is_never_shown_as_one(project, counted, passes):
    cases = '<testcase name="a" time="0"/><testcase name="b" time="0"/>'
    job = judged(project, f'<testsuites name="mine"><testsuite tests="{counted}">{cases}</testsuite></testsuites>')
    assert ([case.status for case in job.tests], not job.failed) == (["skipped", "skipped"], passes)


@pytest.mark.parametrize("check", [{"junit": "t.xml"}, {"agree": [{"file": "t.xml", "with": "source"}]}])
def test_an_old_file_that_is_only_touched_does_not_count(project, check):
    for name in ("source", "t.xml"):
        project.write(name, '<testsuite><testcase name="a"/></testsuite>')
    assert "t.xml is left over" in run_steps({"s": Step("touch t.xml", **check)}).jobs[0].reason
    assert run_steps({"s": Step("cp source t.xml", **check)}).ok


def test_a_glob_is_said_to_be_none(project):
    [job] = run_steps({"s": Step("touch a.xml", junit="*.xml")}).jobs
    assert job.reason == "junit: *.xml does not exist (name each file, as * is not expanded here)"
