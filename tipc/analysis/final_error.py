"""Finds the error that a job ended in, and strips its details so that similar errors can be grouped."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from tipc.model.results import JobResult

_RANK_PREFIX = re.compile(r"^(?:\[(?:rank|default) ?\d+\]: ?|\(\w+ pid=\d+[^)]*\) |\[\d+,\d+\]<std\w+>:|E {3,})+")
# This matches what launchers and shells print after a worker has died, which is the same whatever the cause.
_LAUNCHER = re.compile(
    r"""^LAUNCH\ | ^srun:\ | ^slurmstepd:\ (?!.*oom) | ^mpi(?:run|exec)\b | ^make(?:\[\d+\])?:\ | ^Traceback\ \(
      | ^[IW]\d{4}\ | ^\W*$ | ^\[Hint: | ^[-=]{3,} | ^(?:FAILED|Failures:|Root\ Cause)\ ?(?:$|\(first) | \.py\ FAILED$
      | torch[./]distributed[./]elastic | ABORT!!!\ Out\ of\ all | launch_utils\.py | \wWarning: | ^terminate\ called
    """,
    re.VERBOSE,
)
_WRAPPER = re.compile(r"[\w.]*(?:ChildFailedError|CalledProcessError|Process(?:Raised|Exited)Exception):")
_EXCEPTION = re.compile(r"(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Interrupt|Exit|NotMet)(?::|$)")
_DIAGNOSTIC = re.compile(
    r"\b(?:error|fatal|panic)(?:\[\w+\])?:\s+\D|: command not found|: No such file or directory|: Permission denied"
    r"|Segmentation fault|what\(\):|Check failed:",
    re.IGNORECASE,
)
_COMPLAINT = re.compile(
    r"(?<!\b0 )\b(?:error|fatal|failed|cannot|unable|invalid|unsupported|not supported|not found|out of memory)\b"
    r"(?![:=] ?\d)",
    re.IGNORECASE,
)
_AFTER = ", after: "
# A test runner exits with a status of its own when a test fails. A reason ends with the failed tests.
_ONLY_TESTS = re.compile(r"(?:exit status \d+(?: \(in repeat \d+ of \d+\))?; )?(?=[\d,]+ of [\d,]+ tests? failed: )")
# This matches a reference's name, which differs from variant to variant.
_REFERENCE = re.compile(r" of \w+=[^\s,]*(?:,\w+=[^\s,]*)*")
_PARTICULARS = re.compile(
    r"""(?<![\w.~=,+@-]) [\w.~=,+@-]* (?:/[\w.~=,+@-]+)+ /?    # paths
      | \b0x[0-9a-f]+\b | \b(?=[a-f-]*\d)[0-9a-f-]{8,}\b      # addresses and hashes
      | (?<![a-z\d]) [-+]? \d+ (?:[.,]\d+)* (?:e[-+]?\d+)? (?:\ ?[kmgt]i?b\b)?
    """,
    re.VERBOSE | re.IGNORECASE,
)


class _Kind(IntEnum):
    NOISE = 0
    PLAIN = 1
    WRAPPER = 2  # This is a parent's exception, which only says that its child failed.
    COMPLAINT = 3
    ERROR = 4


def final_error(job: JobResult) -> str:
    """Returns one line that says why a job failed, such as the exception in its output or tipc's own "timed out"."""
    if fails_only_by_tests(job):
        return _ONLY_TESTS.sub("", job.reason, count=1)
    if job.status == "timeout":
        return job.reason or job.status
    return error_in(job.reason, job.tail) if job.reason else _search(job.status, job.tail)


def fails_only_by_tests(job: JobResult) -> bool:
    return bool(job.failed_tests and _ONLY_TESTS.match(job.reason))


def error_in(reason: str, tail: str) -> str:
    """Finds the error of one attempt, from the reason for its failure and the end of its output."""
    return _search(reason, tail) if reason.startswith("exit status") else reason


def _search(reason: str, tail: str) -> str:
    best, found = _Kind.NOISE, ""
    for line in reversed(tail.split("\n")):
        kind, text = _classify(line)
        if kind > best:
            best, found = kind, text
            if kind is _Kind.ERROR:
                return found
    if not found or "(SIG" in reason:  # A signal cuts a job off in the middle of ordinary output.
        return reason
    return f"{reason}{_AFTER}{found}" if best is _Kind.PLAIN else found


def quoted_line(error: str) -> str:
    """Strips tipc's own prefix, such as `exit status 1, after: `, from an error."""
    return error.partition(_AFTER)[2] or error


def signatures(error: str, values: Iterable[object]) -> tuple[str, str]:
    """Returns two simplified forms of an error, so that similar errors compare equal.

    The first has no numbers, paths or addresses. The second also lacks the job's axis `values`, such as `vit`.
    """
    status = ""
    if error.startswith("exit status"):  # Different exit statuses must stay apart.
        status, _, error = error.partition(_AFTER)
    general = _REFERENCE.sub(" of #", error)
    for value in sorted({text for value in values if len(text := str(value)) > 1 and text in error}, key=_longest):
        if any(map(str.isalpha, value)):
            general = _whole_word(value).sub("0", general)
    return status + _blur(error), status + _blur(general)


def _longest(text: str) -> tuple[int, str]:
    return -len(text), text


@lru_cache(maxsize=4096)
def _classify(line: str) -> tuple[_Kind, str]:
    line = _RANK_PREFIX.sub("", line)
    text = line.strip()
    if _WRAPPER.match(text):
        return _Kind.WRAPPER, text
    if _LAUNCHER.search(text):
        return _Kind.NOISE, text
    # An indented line is a traceback's source line or a message's details.
    if line[0].isspace() and not text.startswith("what():"):
        return (_Kind.ERROR if _EXCEPTION.match(text) else _Kind.PLAIN), text
    if _EXCEPTION.match(text) or _DIAGNOSTIC.search(text):
        return _Kind.ERROR, text
    return (_Kind.COMPLAINT if _COMPLAINT.search(text) else _Kind.PLAIN), text


@lru_cache(maxsize=4096)
def _blur(text: str) -> str:
    return " ".join(_PARTICULARS.sub("#", text).split())


@lru_cache(maxsize=4096)
def _whole_word(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])")
