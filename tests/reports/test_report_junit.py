import signal

import pytest
from journals import awkward_jobs, job, results
from junitparser import Error, Failure, JUnitXml, Skipped

from tipc.reports.junit import junit


def cases(xml):
    return {case.name: case for suite in JUnitXml.fromstring(xml.encode()) for case in suite}


def kinds(xml):
    return {name: [type(result) for result in case.result] for name, case in cases(xml).items()}


def test_a_failing_run_whose_output_holds_control_characters(project):
    project.write(
        "m.toml",
        r"""
        [steps.good]
        run = "echo fine"
        [steps.bad]
        run = '''printf '\033[31mOSError: \000\001\010<b> & ]]> \377\357\277\277\n'; exit 1'''
        [steps.next]
        needs = ["bad"]
        run = "true"
        [steps.slow]
        timeout = 0.1
        run = "sleep 60"
        [steps.optional]
        allow_failure = true
        run = "false"
        """,
    )
    project.tipc("run", "m.toml", "--out", "run", "--junit", "run/ci/junit.xml", status=1)
    xml = project.read("run/ci/junit.xml")
    assert kinds(xml) == {
        "m:good": [],
        "m:bad": [Failure],
        "m:next": [Skipped],
        "m:slow": [Failure],
        "m:optional": [Skipped],
    }
    (suite,) = JUnitXml.fromstring(xml.encode())
    assert (suite.name, suite.tests, suite.failures, suite.errors, suite.skipped) == ("m.toml", 5, 2, 0, 2)
    bad = cases(xml)["m:bad"]
    assert bad.classname == "m.bad"
    assert bad.result[0].message.startswith("OSError: <b> & ]]>")
    assert "rerun: tipc run m.toml --only m:bad" in bad.result[0].text
    assert project.tipc("report", "--format", "junit").stdout == xml


def test_an_interrupted_run_is_not_green(project):
    project.write("m.toml", '[steps.wait]\nrun = "echo go > begun; sleep 60"\n')
    process = project.start("run", "m.toml", "--junit", "junit.xml")
    project.wait_for_line("begun")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130
    assert kinds(project.read("junit.xml")) == {"m:wait": [Skipped], "the run finished": [Error]}


@pytest.mark.parametrize("path", ["m.toml/junit.xml", "m.toml", ".", "", "new/", "run", "run/results.jsonl", "x" * 300])
def test_a_bad_path_is_refused_before_anything_runs(project, path):
    project.write("m.toml", '[steps.one]\nrun = "touch ran"\n')
    project.tipc("run", "m.toml", "--out", "run", "--junit", path, status=2)
    assert [entry.name for entry in project.root.iterdir()] == ["m.toml"]


def test_a_report_that_cannot_be_written_at_the_end_fails_the_run_but_keeps_the_summary(project):
    project.write("m.toml", '[steps.one]\nrun = "mkdir junit.xml"\n')
    done = project.tipc("run", "m.toml", "--junit", "junit.xml", status=1)
    assert "cannot write a report to 'junit.xml'" in done.stderr
    assert "1 passed" in done.stdout


def test_users_text_stays_text():
    xml = junit(results(awkward_jobs()))
    assert list(kinds(xml).values()) == [[Failure], [Failure], [Skipped], []]
    assert "[[ATTACHMENT|" not in xml


def test_output_is_shortened_to_fit_what_gitlab_accepts():
    xml = junit(results([job("failed", {"n": n}, tail="x" * 8000 + "\nOSError: end") for n in range(4000)]))
    assert len(xml.encode()) < 30_000_000
    assert [case.result[0].text[-14:] for case in cases(xml).values()] == ["x\nOSError: end"] * 4000
