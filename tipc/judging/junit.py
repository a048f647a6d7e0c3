"""Reads a JUnit file, giving each test the status and message that its runner (pytest, CTest, Jest) would show."""

import json
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from xml.parsers import expat

from tipc.judging.files import Checkpoint, Unusable, opened
from tipc.judging.subtests import Sources
from tipc.model.results import Case
from tipc.text import strip_controls

_CHUNK = 1 << 18
_LONGEST_NAME, _LONGEST_MESSAGE, _LONGEST_DETAILS = 500, 300, 2000
_MOST_DETAILED = 50  # Later failures in a file keep only their message.
_STATUSES = ("failed", "passed", "skipped")  # The worst is first.
_STACK_FRAME = re.compile(r"\n[ \t]+at \S")  # In JavaScript and Java, the frames follow the message.
_SUBTEST_COUNT = re.compile(r"contains \d+ failed subtests?")
_MODULE_SKIP = re.compile(r"""['"]Skipped: (.*)['"]\)$""", re.DOTALL)


@dataclass(slots=True)
class Report:
    """Holds the contents of one JUnit file."""

    cases: list[Case] = field(default_factory=list)
    errors: list[tuple[str, str]] = field(default_factory=list)  # Each is a test's name and one failure's message.
    has_run_a_skipped_test: bool = False  # An xfail, for example, has run although it is listed as skipped.


def read_tests(path: str, name: str, mask: Callable[[str], str], checkpoint: Checkpoint) -> Report:
    reader = _Reader(name, mask)
    parser = expat.ParserCreate(namespace_separator=" ")
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = reader.text, reader.refuse_doctype
    with opened(path, name) as file:
        try:
            data = file.read(_CHUNK).lstrip()
            while data:
                checkpoint()
                parser.Parse(data, False)
                data = file.read(_CHUNK)
            parser.Parse(b"", True)
        except (expat.ExpatError, LookupError, ValueError) as error:  # An unknown encoding raises the last two.
            raise Unusable(f"{name} is not valid XML: {error}") from None
    if reader.claims_failure and not reader.report.errors:
        raise Unusable(f"{name} reports a failure outside its tests")
    if not reader.report.cases:
        raise Unusable(f"{name} lists no test")
    return reader.report


def merged(cases: Iterable[Case]) -> list[Case]:
    """Returns one case per test, keeping its worst result. pytest lists a test twice if its teardown fails."""
    found: dict[tuple[str, str], Case] = {}
    for case in cases:
        earlier = found.get(key := (case.classname, case.name), case)
        found[key] = min(earlier, case, key=lambda each: _STATUSES.index(each.status))
    return list(found.values())


@dataclass(slots=True)
class _Element:
    """Holds a `<testcase>` element, or an element inside one."""

    tag: str
    attributes: dict[str, str]
    pieces: list[str] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return strip_controls("".join(self.pieces)).strip()

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "").strip()

    def find(self, *tags: str) -> list["_Element"]:
        return [child for child in self.children if child.tag in tags]


@dataclass(slots=True)
class _Suite:
    attributes: dict[str, str]
    first: int  # This is the index of the suite's first test in the file.
    skips: dict[int, str] = field(default_factory=dict)  # It maps a test's index to the text of its last pytest skip.


class _Reader:
    def __init__(self, name: str, mask: Callable[[str], str]) -> None:
        self.report = Report()
        self.claims_failure = False
        self._name, self._mask = name, mask
        self._suites: list[_Suite] = []  # These have begun and not yet ended.
        self._open: list[_Element] = []  # These are the current test and the open elements inside it.
        self._sources = Sources()

    def refuse_doctype(self, *_: object) -> None:
        """Refuses an XML DOCTYPE, because its entities could use up all memory or read other files."""
        raise Unusable(f"{self._name} has a DOCTYPE, which a JUnit file does not need and tipc does not read")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(" ")[2]
        if tag in ("testsuites", "testsuite"):
            self._suites.append(_Suite(attributes, len(self.report.cases)))
            self.claims_failure |= any(_number(attributes, key) > 0 for key in ("failures", "errors"))
        elif not self._suites:
            raise Unusable(f"{self._name} is not a JUnit file, as it begins with <{self._clean(tag, 40)}>")
        elif self._open or tag == "testcase":
            self._open.append(_Element(tag, attributes))
        elif tag in ("failure", "error"):
            raise Unusable(f"{self._name} reports a failure outside its tests")

    def text(self, data: str) -> None:
        if self._open:
            self._open[-1].pieces.append(data)

    def end(self, tag: str) -> None:
        if tag.rpartition(" ")[2] in ("testsuites", "testsuite"):
            self._heed_counts(self._suites.pop())
        elif self._open and (element := self._open.pop()):
            if element.tag == "testcase":
                self.report.cases.append(self._case(element))
            else:
                self._open[-1].children.append(element)

    def _case(self, test: _Element) -> Case:
        suite, seconds = self._suites[-1], _number(test.attributes, "time")
        name = self._clean(test.get("name"), _LONGEST_NAME) or "(no name)"
        classname = self._clean(test.attributes.get("classname", suite.attributes.get("name", "")), _LONGEST_NAME)
        case = Case(name, classname, "passed", seconds if 0 <= seconds < math.inf else 0.0)
        if failures := _failures(test, self._mask):
            message, details = failures[0]
            details = self._mask(details) if len(self.report.errors) < _MOST_DETAILED else ""
            details = details[:_LONGEST_DETAILS] if _STACK_FRAME.search(details) else details[-_LONGEST_DETAILS:]
            self.report.errors += [(name, text) for text, _ in failures]
            return case._replace(status="failed", message=self._clean(message, _LONGEST_MESSAGE), details=details)
        if skips := test.find("skipped"):
            skip = skips[-1]
            if skip.get("type") == "pytest.skip":
                suite.skips[len(self.report.cases)] = skip.text
            elif skip.get("type") == "pytest.xfail" and not skip.get("message").startswith("[NOTRUN]"):
                self.report.has_run_a_skipped_test = True
            return case._replace(status="skipped", message=self._clean(_skip_reason(skip), _LONGEST_MESSAGE))
        if test.get("status") in ("notrun", "disabled", "skipped"):
            return case._replace(status="skipped", message="Disabled" * (test.get("status") == "disabled"))
        return case

    def _heed_counts(self, suite: _Suite) -> None:
        """Corrects tests that the file lists with the wrong status, using the totals in `<testsuite>` to spot them.

        pytest lists a passed test as skipped if one of its subtests was skipped. Jest lists a `todo` test as passed.
        """
        cases, counts = self.report.cases, suite.attributes
        if "tests" not in counts:
            return
        ran = [place for place in range(suite.first, len(cases)) if cases[place].status != "skipped"]
        passed = [place for place in ran if cases[place].status == "passed"]
        others = sum(_number(counts, key) for key in ("failures", "errors", "skipped"))
        surplus = _number(counts, "tests") - others - len(passed)
        if surplus > 0:  # pytest counts subtests, and lists a test as skipped if one of its subtests was.
            owns_them = surplus > 1 and not ran and len(suite.skips) == 1
            for place, skip in suite.skips.items():
                is_subtest = self._sources.skips_subtest(cases[place].name, skip)
                if is_subtest or (is_subtest is None and owns_them):
                    cases[place] = cases[place]._replace(status="passed", message="")
        elif surplus < 0 and self._suites and not _number(counts, "errors"):
            # Jest lists a `todo` as a pass that took no time, and leaves it out of the suite's totals.
            instant = [place for place in passed if not cases[place].seconds]
            has_real_pass = len(instant) > -surplus
            self.report.has_run_a_skipped_test |= has_real_pass
            message = "a todo, or a pass that took 0 ms" if has_real_pass else "todo"
            for place in instant:
                cases[place] = cases[place]._replace(status="skipped", message=message)

    def _clean(self, text: str, most: int) -> str:
        """Masks secrets, strips control characters and shortens the text to `most` characters."""
        text = self._mask(strip_controls(text)).strip()  # Masking comes first, so the cut cannot split a secret.
        return text if len(text) <= most else f"{text[: most - 40]}…{text[-39:]}"


def _number(attributes: dict[str, str], key: str) -> float:
    try:
        return float(attributes.get(key, "0"))
    except ValueError:
        return math.nan


def _failures(test: _Element, mask: Callable[[str], str]) -> list[tuple[str, str]]:
    """Returns the message and the details of each failure of a test."""
    elements, status = test.find("failure", "error"), test.get("status")
    if status == "notrun":  # CTest lists a test that it could not start as skipped, but shows it as failed.
        elements += [skip for skip in test.find("skipped") if not skip.get("message").startswith(("SKIP_", "Disabled"))]
    if not elements and status in ("fail", "failed"):
        elements = [test]
    if len(elements) > 1 and _SUBTEST_COUNT.fullmatch(elements[-1].get("message")):
        elements.pop()
    output = "\n".join(each.text for each in test.find("system-out")) if elements else ""
    return [_failure(each.get("message"), mask(each.text or output)) for each in elements]


def _failure(message: str, details: str) -> tuple[str, str]:
    if details.startswith('{"message"'):  # Jest writes an error in a hook as JSON.
        with suppress(ValueError, KeyError, RecursionError):
            details = str(json.loads(details)["stack"])
    last_line = details.rpartition("\n")[2].strip()
    if message == "collection failure":
        return f"{message}: {last_line.removeprefix('E ').strip()}", details
    if message not in ("", "Failed"):  # CTest's message is only "Failed".
        return message, details
    if frame := _STACK_FRAME.search(details):
        return details[: frame.start()].removeprefix("Error: "), details
    return last_line or message, details


def _skip_reason(skip: _Element) -> str:
    if skip.get("message") == "collection skipped" and (reason := _MODULE_SKIP.search(skip.text)):
        return reason[1]
    return skip.get("message") or skip.text
