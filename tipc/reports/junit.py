"""JUnit XML, in the part of the format that both Jenkins and GitLab read."""

import re
from collections import Counter, defaultdict
from pathlib import PurePath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tipc.model.results import JobResult, Results
from tipc.reports.final_error import final_error, quoted_line
from tipc.reports.outcomes import ending, outcome, tally, verdict
from tipc.text import one_line

LARGEST = 29_000_000  # bytes; GitLab takes files under 30 MB
_TAIL_LENGTHS = (None, 1000, 200, 0)  # tried in turn, until the file is small enough
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit(results: Results) -> str:
    for length in _TAIL_LENGTHS:
        root = _document(results, length)
        indent(root)
        text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], tostring(root, encoding="unicode"))
        if len(text.encode()) < LARGEST:
            break
    # Both take this mark in a test's output as an order to attach a file.
    text = text.replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _document(results: Results, tail_length: int | None) -> Element:
    suites: defaultdict[str, list[Element]] = defaultdict(list)
    for job in results.jobs:
        suites[job.source or "tipc"].append(_case(results, job, tail_length))
    # Without this, a run that was cut short would be all green.
    if results.unfinished or not (results.ok or results.failed):
        case = Element("testcase", classname="tipc", name="the run finished", time="0")
        SubElement(case, "error", type=verdict(results), message=verdict(results)).text = tally(results)
        suites["tipc"].append(case)
    everything = _totals([case for cases in suites.values() for case in cases])
    del everything["skipped"]  # Jenkins's schema has no place for it here
    root = Element("testsuites", {"name": "tipc", **everything})
    for source, cases in suites.items():
        SubElement(root, "testsuite", {"name": one_line(source), **_totals(cases)}).extend(cases)
    return root


def _totals(cases: list[Element]) -> dict[str, str]:
    tags = Counter(child.tag for case in cases for child in case)
    counts = {"tests": len(cases), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    seconds = sum(float(case.attrib["time"]) for case in cases)
    return {**{name: str(number) for name, number in counts.items()}, "time": f"{seconds:.3f}"}


def _case(results: Results, job: JobResult, tail_length: int | None) -> Element:
    # Jenkins splits the class name into package and class at its last dot. GitLab drops a repeated name.
    package = re.sub(r"[./]+", ".", job.source.removesuffix(PurePath(job.source).suffix)).strip(".") or "tipc"
    case = Element("testcase", classname=one_line(f"{package}.{job.step}"), name=one_line(job.id))
    case.attrib |= {"file": one_line(job.source), "time": f"{job.seconds:.3f}"}
    tail = job.tail if tail_length is None else job.tail[max(len(job.tail) - tail_length, 0) :]
    if outcome(job) in ("failed", "timeout"):
        # GitLab shows this text and not the message, so it has to stand alone.
        error = quoted_line(final_error(job))
        message = ending(job) if error == job.reason else f"{error} ({ending(job)})"
        facts = {"command": job.command, "log": results.log_path(job), "rerun": job.rerun}
        lines = [message, *(f"{name}: {text}" for name, text in facts.items() if text), "", tail]
        SubElement(case, "failure", type=job.status, message=one_line(message)).text = "\n".join(lines).rstrip()
        return case
    if job.status != "passed":
        label = "allowed failure" if job.failed else job.status
        SubElement(case, "skipped", message=one_line(f"{label}: {ending(job)}"))
    if output := "\n".join(filter(None, [f"flaky: {ending(job)}" if job.flaky else "", tail])):
        SubElement(case, "system-out").text = output
    return case
