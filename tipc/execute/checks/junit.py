"""Reads the tests of a JUnit file, as pytest, GoogleTest, CTest and their like write it."""

import math
from collections.abc import Callable, Iterable
from xml.parsers import expat

from tipc.execute.checks.files import Checkpoint, Unusable, opened
from tipc.execute.checks.numbers import to_float
from tipc.model.results import Case
from tipc.text import strip_controls

_CHUNK = 1 << 18
_LONGEST_NAME, _LONGEST_MESSAGE, _LONGEST_DETAILS = 500, 300, 2000
_MOST_DETAILED = 50  # failures of one job; the others keep only their message
_STATUSES = ("failed", "passed", "skipped")  # worst first


def read_tests(path: str, name: str, mask: Callable[[str], str], checkpoint: Checkpoint) -> list[Case]:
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
        except (expat.ExpatError, LookupError, ValueError) as error:  # the last two are for an unknown encoding
            raise Unusable(f"{name} is not valid XML: {error}") from None
    if reader.claims_failure and not any(case.status == "failed" for case in reader.cases):
        raise Unusable(f"{name} reports a failure outside its tests")
    if not reader.cases:
        raise Unusable(f"{name} lists no test")
    return reader.cases


def merged(cases: Iterable[Case]) -> list[Case]:
    """A test that is listed twice, as pytest does for an error in its teardown, counts once, with its worst result."""
    found: dict[tuple[str, str], Case] = {}
    for case in cases:
        earlier = found.get(key := (case.classname, case.name), case)
        found[key] = min(earlier, case, key=lambda each: _STATUSES.index(each.status))
    return list(found.values())


class _Reader:
    def __init__(self, name: str, mask: Callable[[str], str]) -> None:
        self.cases: list[Case] = []
        self.claims_failure = False
        self._name, self._mask = name, mask
        self._suites: list[str] | None = None  # the names of those that are open; `None` before the root
        self._case: Case | None = None
        self._failure: list[str] | None = None  # its text so far
        self._failures = 0

    def refuse_doctype(self, *_: object) -> None:
        """Entities, which could expand without end or name other files, can only be declared in one."""
        raise Unusable(f"{self._name} has a DOCTYPE, which a JUnit file does not need and tipc does not read")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, case = tag.rpartition(" ")[2], self._case
        if self._suites is None:
            if tag not in ("testsuites", "testsuite"):
                raise Unusable(f"{self._name} is not a JUnit file, as it begins with <{self._clean(tag, 40)}>")
            self._suites = []
        if tag in ("testsuites", "testsuite"):
            self._suites.append(attributes.get("name", ""))
            self.claims_failure |= any(to_float(attributes.get(key, "0")) > 0 for key in ("failures", "errors"))
        elif tag == "testcase":
            self._keep()
            self._case = self._new_case(attributes, self._suites[-1])
        elif tag in ("failure", "error") and case is None:
            self.claims_failure = True
        elif case and tag == "skipped" and case.status != "failed":
            self._case = case._replace(status="skipped", message=self._message(attributes))
        elif case and tag in ("failure", "error") and not (case.status == "failed" and case.message):
            self._case, self._failure = case._replace(status="failed", message=self._message(attributes)), []

    def text(self, data: str) -> None:
        if self._failure is not None:
            self._failure.append(data)

    def end(self, tag: str) -> None:
        tag = tag.rpartition(" ")[2]
        if tag in ("failure", "error") and self._case and self._failure is not None:
            text, self._failure = self._mask(strip_controls("".join(self._failure))).strip(), None
            self._failures += 1
            self._case = self._case._replace(
                message=self._case.message or text.rpartition("\n")[2].strip()[:_LONGEST_MESSAGE],
                details=text[-_LONGEST_DETAILS:] if self._failures <= _MOST_DETAILED else "",
            )
        elif tag == "testcase":
            self._keep()
        elif tag in ("testsuites", "testsuite") and self._suites:
            self._suites.pop()

    def _new_case(self, attributes: dict[str, str], suite: str) -> Case:
        name = self._clean(attributes.get("name", ""), _LONGEST_NAME) or "(no name)"
        classname = self._clean(attributes.get("classname", suite), _LONGEST_NAME)
        seconds = to_float(attributes.get("time", "0"))
        word = attributes.get("status", "")
        status = "skipped" if word in ("notrun", "disabled") else "failed" if word in ("fail", "failed") else "passed"
        return Case(name, classname, status, seconds if 0 <= seconds < math.inf else 0.0)

    def _message(self, attributes: dict[str, str]) -> str:
        return self._clean(attributes.get("message", ""), _LONGEST_MESSAGE)

    def _keep(self) -> None:
        if self._case:
            self.cases.append(self._case)
        self._case = self._failure = None

    def _clean(self, text: str, most: int) -> str:
        """Secrets are masked before anything is cut."""
        text = self._mask(strip_controls(text)).strip()
        return text if len(text) <= most else f"{text[: most - 40]}…{text[-39:]}"
