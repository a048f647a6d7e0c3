"""Writes JUnit XML, using only the part of the format that both Jenkins and GitLab read."""

import re
from collections import Counter, defaultdict
from pathlib import PurePath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tipc.analysis.final_error import final_error, quoted_line
from tipc.analysis.stacks import full_stacks
from tipc.analysis.verdicts.news import news, what_changed
from tipc.model.results import Case, JobResult, Results
from tipc.reports.metric_tables import beside_reference
from tipc.reports.outcomes import ending, outcome, tally, verdict
from tipc.text import one_line

LARGEST = 29_000_000  # GitLab takes files under 30 MB.
# Each pair says how much output to keep, and whether to list passed tests. They are tried until the file fits.
_SIZES = ((None, True), (1000, True), (200, True), (200, False), (0, False))
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit(results: Results) -> str:
    for length, all_tests in _SIZES:
        root = _document(results, length, all_tests)
        indent(root)
        text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], tostring(root, encoding="unicode"))
        if len(text.encode()) < LARGEST:
            break
    # In a test's output, `[[ATTACHMENT|path]]` would make Jenkins and GitLab attach that file.
    text = text.replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _document(results: Results, tail_length: int | None, all_tests: bool) -> Element:
    by_id = {job.id: job for job in results.jobs}
    suites: defaultdict[str, list[Element]] = defaultdict(list)
    changes = {job_id: what_changed(each.changes, one_line) for job_id, each in news(results).items()}
    for job in results.jobs:
        case = _case(results, job, by_id.get(job.reference or ""), changes.get(job.id, ""), tail_length)
        suites[job.source or "tipc"].append(case)
    # Without this, a run that was cut short would be all green.
    if results.unfinished or not (results.ok or results.failed):
        case = Element("testcase", classname="tipc", name="the run finished", time="0")
        SubElement(case, "error", type=verdict(results), message=verdict(results)).text = tally(results)
        suites["tipc"].append(case)
    for path, reason in results.left_out.items():
        case = Element("testcase", classname="tipc.left_out", name=one_line(path), time="0")
        SubElement(case, "skipped", message=one_line(f"left out: {reason}"))
        suites["matrices left out"].append(case)
    seconds = _totals([case for cases in suites.values() for case in cases])["time"]  # A job's time includes its tests.
    for job in results.jobs:
        if tests := job.tests if all_tests else job.failed_tests:
            suites[job.id] += [_inner_case(job, test, tail_length) for test in tests]
    everything = _totals([case for cases in suites.values() for case in cases]) | {"time": seconds}
    del everything["skipped"]  # Jenkins's schema does not allow it on the root.
    root = Element("testsuites", {"name": "tipc", **everything})
    for source, cases in suites.items():
        SubElement(root, "testsuite", {"name": one_line(source), **_totals(cases)}).extend(cases)
    return root


def _totals(cases: list[Element]) -> dict[str, str]:
    tags = Counter(child.tag for case in cases for child in case)
    counts = {"tests": len(cases), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    seconds = sum(float(case.attrib["time"]) for case in cases)
    return {**{name: str(number) for name, number in counts.items()}, "time": f"{seconds:.3f}"}


def _case(
    results: Results, job: JobResult, reference: JobResult | None, changes: str, tail_length: int | None
) -> Element:
    # Jenkins splits the class name into package and class at its last dot. GitLab drops a repeated name.
    package = re.sub(r"[./]+", ".", job.source.removesuffix(PurePath(job.source).suffix)).strip(".") or "tipc"
    case = Element("testcase", classname=one_line(f"{package}.{job.step}"), name=one_line(job.id))
    case.attrib |= {"file": one_line(job.source), "time": f"{job.seconds:.3f}"}
    tail = "\n\n".join(filter(None, [_end(job.tail, tail_length), full_stacks(job.stacks)[:tail_length]]))
    compared = [f"reference: {job.reference}"] if job.reference else []
    compared += [f"{name}: {beside_reference(job, name, reference)}" for name in job.metrics if reference]
    compared += filter(None, [*job.agreed, changes])
    if outcome(job) in ("failed", "timeout"):
        # GitLab shows this text and not the message, so it has to stand alone.
        error = quoted_line(final_error(job))
        message = ending(job) if error == job.reason else f"{error} ({ending(job)})"
        facts = {"command": job.command, "log": results.log_path(job), "rerun": job.rerun}
        lines = [message, *(f"{name}: {text}" for name, text in facts.items() if text), *compared, "", tail]
        SubElement(case, "failure", type=job.status, message=one_line(message)).text = "\n".join(lines).rstrip()
        return case
    if job.status != "passed":
        label = "allowed failure" if job.failed else job.status
        SubElement(case, "skipped", message=one_line(f"{label}: {ending(job)}"))
    remark = f"flaky: {ending(job)}" if job.flaky else ending(job) if job.unexpected_pass else ""
    if output := "\n".join(filter(None, [remark, *compared, tail])):
        SubElement(case, "system-out").text = output
    return case


def _inner_case(job: JobResult, test: Case, tail_length: int | None) -> Element:
    """Builds the `<testcase>` for a test that ran inside a job.

    Its class name starts with the job's id, to tell it from the same test in other jobs.
    """
    classname = one_line(f"{job.id}.{test.classname}".rstrip("."))
    case = Element("testcase", classname=classname, name=one_line(test.name), time=f"{test.seconds:.3f}")
    if test.status == "failed" and outcome(job) != "allowed":
        text = f"{test.message}\n\n{_end(test.details, tail_length)}".strip()
        SubElement(case, "failure", type="failed", message=one_line(test.message)).text = text
    elif test.status != "passed":
        SubElement(case, "skipped", message="allowed failure: " * (test.status == "failed") + one_line(test.message))
    return case


def _end(text: str, length: int | None) -> str:
    return text if length is None else text[max(len(text) - length, 0) :]
