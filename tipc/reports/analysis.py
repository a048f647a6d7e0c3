"""Groups the failures that end in the same error, and says what sets each group apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tipc.model.results import JobResult, Results
from tipc.reports.contrast import JobIndex, contrast
from tipc.reports.final_error import final_error, quoted_line, signatures
from tipc.reports.findings import Finding

_MOST_EXPLAINED = 50  # groups, largest first


class Group(NamedTuple):
    error: str  # as its first job put it
    jobs: list[JobResult]
    findings: list[Finding]

    def last_lines(self, most: int) -> list[str]:
        """Of its first job. Where a launcher went on talking after the error, they are those around the error."""
        lines = self.jobs[0].tail.split("\n") if self.jobs[0].tail else []
        wanted = quoted_line(self.error)
        place = max((number for number, line in enumerate(lines) if wanted in line), default=len(lines))
        end = len(lines) if len(lines) - place <= most // 2 else place + 2
        return lines[max(end - most, 0) : end] + (["…"] if end < len(lines) else [])


class Analysis(NamedTuple):
    groups: list[Group]  # largest first
    overall: list[Finding]  # where one clause sets all of a step's failures apart, although their errors differ


def analyse(results: Results) -> Analysis:
    evidence, failures = _Evidence(results), results.failed
    groups = [
        Group(final_error(jobs[0]), jobs, evidence.explain(jobs) if rank < _MOST_EXPLAINED else [])
        for rank, jobs in enumerate(_by_error(failures))
    ]
    errors = Counter(step for group in groups for step in {job.step for job in group.jobs})
    mixed = [job for job in failures if errors[job.step] > 1]
    overall = [replace(finding, among_steps=len(errors) > 1) for finding in evidence.explain(mixed)]
    return Analysis(groups, [finding for finding in overall if finding.separates])


def _by_error(failures: Sequence[JobResult]) -> list[list[JobResult]]:
    """Either signature joins two jobs: an error may name a value that only one of them happens to have."""
    parents: dict[str, str] = {}

    def root(signature: str) -> str:
        while (parent := parents.setdefault(signature, signature)) != signature:
            parents[signature] = parents[parent]
            signature = parent
        return signature

    pairs = [signatures(final_error(job), job.params.values()) for job in failures]
    for literal, general in pairs:
        parents[root(literal)] = root(general)
    groups = defaultdict(list)
    for job, (literal, _) in zip(failures, pairs, strict=True):
        groups[root(literal)].append(job)
    return sorted(groups.values(), key=len, reverse=True)


class _Evidence:
    """The passes. A job that was blocked, skipped or cancelled shows nothing either way."""

    def __init__(self, results: Results) -> None:
        self._passes: defaultdict[str, list[JobResult]] = defaultdict(list)
        self._indexes: dict[tuple[str, frozenset[str]], JobIndex] = {}
        for job in results.jobs:
            if job.status == "passed":
                self._passes[job.step].append(job)

    def explain(self, failures: Sequence[JobResult]) -> list[Finding]:
        by_step = defaultdict(list)
        for job in failures:
            by_step[job.step].append(job)
        findings = []
        for step, jobs in by_step.items():
            if not any(job.params for job in jobs):
                continue
            passes = self._index(step, frozenset(job.source for job in jobs))
            among_files = passes.size < len(self._passes[step])
            for finding in contrast(jobs, passes):
                findings.append(replace(finding, among_files=among_files, among_steps=len(by_step) > 1))
        return findings

    def _index(self, step: str, sources: frozenset[str]) -> JobIndex:
        if (step, sources) not in self._indexes:
            self._indexes[step, sources] = JobIndex([job for job in self._passes[step] if job.source in sources])
        return self._indexes[step, sources]
