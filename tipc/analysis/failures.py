"""Groups the failed jobs by their error, and says what the jobs of each group have in common.

It does the same for the failed tests inside jobs, which come from JUnit files.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tipc.analysis.contrast import JobIndex, contrast, meets
from tipc.analysis.final_error import fails_only_by_tests, final_error, quoted_line, signatures
from tipc.analysis.findings import Finding, Quote
from tipc.analysis.places import Places, blame
from tipc.analysis.stacks import hung_in
from tipc.errors import count, listing
from tipc.model.results import Case, JobResult, Results

_MOST_EXPLAINED = 50  # Only this many of the largest groups get findings.
_Test = tuple[str, str]  # A test is known by its class and its name.


class Group(NamedTuple):
    error: str  # The wording is that of the first job.
    jobs: list[JobResult]
    findings: list[Finding]
    tests: tuple[str, ...] = ()  # Each of these tests has the error in exactly these jobs.
    details: str = ""  # These come from the first test in the first job.
    followers: Sequence[JobResult] = ()  # These were blocked by the group's jobs, or had one as their reference.

    def title(self, quote: Quote) -> str:
        if not self.tests:
            return f"{count(len(self.jobs), 'failure')}: {quote(self.error)}"
        return f"{listing(map(quote, self.tests))} failed in {count(len(self.jobs), 'job')}: {quote(self.error)}"

    def consequences(self) -> str:
        variants = sum(job.lacks_reference for job in self.followers)
        blocked = len(self.followers) - variants
        parts = [f"{count(blocked, 'job')} did not run"] * bool(blocked)
        parts += [f"{count(variants, 'variant')} failed for want of a reference"] * bool(variants)
        return f"as a result, {' and '.join(parts)}" if parts else ""

    def last_lines(self, most: int) -> list[str]:
        """Returns up to `most` lines of output that show the error, taken from the group's first job."""
        if self.tests:
            return self.details.split("\n")[-most:] if self.details else []
        lines = self.jobs[0].tail.split("\n") if self.jobs[0].tail and not self.jobs[0].lacks_reference else []
        wanted = quoted_line(self.error)
        place = max((number for number, line in enumerate(lines) if wanted in line), default=len(lines))
        end = len(lines) if len(lines) - place <= most // 2 else place + 2
        return lines[max(end - most, 0) : end] + (["…"] if end < len(lines) else [])


class Analysis(NamedTuple):
    groups: list[Group]  # The largest is first. Variants that only lack their reference are last.
    overall: list[Finding]  # These span several groups: axis values that all of them share, or a bad card or node.


def analyse(results: Results) -> Analysis:
    failures = [job for job in results.failed if not (job.lacks_reference or fails_only_by_tests(job))]
    evidence = _Evidence([job for job in results.jobs if job.status == "passed"])
    groups = [
        Group(final_error(jobs[0]), jobs, evidence.explain(jobs) if rank < _MOST_EXPLAINED else [])
        for rank, jobs in enumerate(_by_error(failures, [final_error(job) + hung_in(job) for job in failures]))
    ]
    errors = Counter(step for group in groups for step in {job.step for job in group.jobs})
    mixed = [job for job in failures if errors[job.step] > 1]
    overall = [
        replace(finding, among_steps=len(errors) > 1) for finding in evidence.by_axes(mixed) if finding.separates
    ]
    overall += evidence.places_across(groups)
    of_tests = _analyse_tests(results)
    groups = sorted(groups + of_tests.groups, key=lambda group: -len(group.jobs))
    followers = _followers(results, {job.id for group in groups for job in group.jobs})
    folded = {job.id for jobs in followers.values() for job in jobs}
    # These variants' references were skipped or allowed to fail, so their own axis values are not to blame.
    unjudged = [job for job in results.failed if job.lacks_reference and job.id not in folded]
    followers |= _followers(results, {job.id for job in unjudged})
    groups += [Group(jobs[0].reason, jobs, []) for jobs in _by_error(unjudged, [job.reason for job in unjudged])]
    # A job with several failed tests is in several groups, and the first takes its followers.
    groups = [
        group._replace(followers=[each for job in group.jobs for each in followers.pop(job.id, ())]) for group in groups
    ]
    return Analysis(groups, overall + [finding for finding in of_tests.overall if finding.separates])


def _followers(results: Results, causes: set[str]) -> dict[str, list[JobResult]]:
    """Finds the knock-on effects of each failed job in `causes`, such as the jobs that it blocked.

    Chains count too: if A blocks B and B blocks C, then both B and C are listed under A's id.
    """
    direct: defaultdict[str | None, list[JobResult]] = defaultdict(list)
    for job in results.jobs:
        if job.id not in causes and (job.lacks_reference or job.blocked_by):
            direct[job.reference if job.lacks_reference else job.blocked_by].append(job)
    found = {cause: direct.pop(cause) for cause in causes if cause in direct}
    for jobs in found.values():
        for job in jobs:  # The list grows during the loop.
            jobs.extend(direct.pop(job.id, ()))
    return found


def _analyse_tests(results: Results) -> Analysis:
    """Compares the jobs in which a test failed with the jobs in which the same test passed.

    A test's pass counts even if its job failed.
    """
    groups, overall = [], []
    for rank, (names, failures, passes) in enumerate(sorted(_failed_tests(results), key=lambda each: -len(each[1]))):
        cases = {job.id: case for job, case in failures}
        jobs, evidence = [job for job, _ in failures], _Evidence(passes, names)
        parts = _by_error(jobs, [_first_line(case) for _, case in failures])
        for part in parts:
            first, findings = cases[part[0].id], evidence.explain(part) if rank < _MOST_EXPLAINED else []
            groups.append(Group(_first_line(first), part, findings, names, first.details))
        overall += evidence.explain(jobs) if len(parts) > 1 and rank < _MOST_EXPLAINED else []
    return Analysis(groups, overall)


def _failed_tests(results: Results) -> Iterator[tuple[tuple[str, ...], list[tuple[JobResult, Case]], list[JobResult]]]:
    """Groups the tests that fail in the same jobs and pass in the same jobs, so that they can be reported together.

    Yields each group's test names, the jobs in which they failed, and the jobs in which they passed.
    """
    failures: defaultdict[_Test, list[tuple[JobResult, Case]]] = defaultdict(list)
    passes: defaultdict[_Test, list[JobResult]] = defaultdict(list)
    for job in results.failed:
        for case in job.failed_tests:
            failures[case.classname, case.name].append((job, case))
    for job in results.jobs if failures else ():
        for case in job.tests:
            if case.status == "passed" and (case.classname, case.name) in failures:
                passes[case.classname, case.name].append(job)
    alike: defaultdict[object, list[_Test]] = defaultdict(list)
    for test, found in failures.items():
        errors = tuple((job.id, signatures(_first_line(case), ())[0]) for job, case in found)
        alike[errors, tuple(job.id for job in passes[test])].append(test)
    uses = Counter(name for _, name in failures)
    for tests in alike.values():
        names = tuple(f"{classname}.{name}" if uses[name] > 1 else name for classname, name in tests)
        yield names, failures[tests[0]], passes[tests[0]]  # The first test stands for the whole group.


def _first_line(case: Case) -> str:
    return case.message.partition("\n")[0] or "failed"


def _by_error(failures: Sequence[JobResult], errors: Sequence[str]) -> list[list[JobResult]]:
    """Groups the failed jobs by their error, the largest group first.

    Errors that differ only in the job's axis values count as one, such as "cannot load vit" and "cannot load swin".
    """
    parents: dict[str, str] = {}

    def root(signature: str) -> str:
        while (parent := parents.setdefault(signature, signature)) != signature:
            parents[signature] = parents[parent]
            signature = parent
        return signature

    pairs = [signatures(error, job.params.values()) for job, error in zip(failures, errors, strict=True)]
    # A match with or without the axis values is enough, since an error may name a value that only one job has.
    for literal, general in pairs:
        parents[root(literal)] = root(general)
    groups = defaultdict(list)
    for job, (literal, _) in zip(failures, pairs, strict=True):
        groups[root(literal)].append(job)
    return sorted(groups.values(), key=len, reverse=True)


class _Evidence:
    """Explains failures by comparing them with the jobs that passed."""

    def __init__(self, passes: Sequence[JobResult], tests: tuple[str, ...] = ()) -> None:
        self._tests = tests
        self._passes: defaultdict[str, list[JobResult]] = defaultdict(list)
        self._indexes: dict[tuple[str, frozenset[str]], JobIndex] = {}
        self._places: dict[str, Places] = {}
        for job in passes:
            self._passes[job.step].append(job)

    def explain(self, failures: Sequence[JobResult]) -> list[Finding]:
        """Finds what the failures have in common that the passes lack: axis values, a card or a node.

        If axis values explain all the failures, a card or node is mentioned only as an alternative.
        """
        by_axes = [(finding, _ids_meeting(finding, failures)) for finding in self.by_axes(failures)]
        causes = [(finding, ids) for finding, ids in by_axes if _is_cause(finding)]
        by_place = self._by_place(failures, {job_id for _, ids in causes for job_id in ids})
        if by_place and len(by_axes) == len(causes) == 1 and len(causes[0][1]) == len(failures):
            cause, place = causes[0][0], by_place[0][0]
            return [replace(cause, alternatives=(place.conditions,) * place.separates + cause.alternatives)]
        blamed = {job_id for _, ids in by_place for job_id in ids}
        # Values that only some of a bad card's failures have in common are chance.
        kept = [each for each, ids in by_axes if not ids <= blamed or (ids == blamed and _is_shared(each))]
        return [finding for finding, _ in by_place] + kept

    def places_across(self, groups: Sequence[Group]) -> list[Finding]:
        """Looks for a bad card or node behind failures with different errors, as hardware can fail in many ways."""
        if len(groups) < 2:
            return []
        # A finding that one of the groups already has is left out.
        said = {(each.conditions, each.matching_failures) for group in groups for each in group.findings}
        findings = self.explain([job for group in groups for job in group.jobs])
        return [
            each for each in findings if each.blames_a_place and (each.conditions, each.matching_failures) not in said
        ]

    def by_axes(self, failures: Sequence[JobResult]) -> list[Finding]:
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
                findings.append(
                    replace(finding, among_files=among_files, among_steps=len(by_step) > 1, tests=self._tests)
                )
        return findings

    def _by_place(self, failures: Sequence[JobResult], explained: set[str]) -> list[tuple[Finding, set[str]]]:
        """Looks for a bad card or node, and returns each finding with the ids of the jobs that failed there."""
        # Failures from several steps are compared with the passes of all steps, since all use the same hardware.
        step = failures[0].step if len({job.step for job in failures}) == 1 else ""
        if step not in self._places:
            self._places[step] = Places(
                [job for name, jobs in self._passes.items() if step in ("", name) for job in jobs]
            )
        passes = self._places[step]
        return list(blame(Finding(step, len(failures), passes.size, tests=self._tests), failures, passes, explained))

    def _index(self, step: str, sources: frozenset[str]) -> JobIndex:
        if (step, sources) not in self._indexes:
            self._indexes[step, sources] = JobIndex([job for job in self._passes[step] if job.source in sources])
        return self._indexes[step, sources]


def _ids_meeting(finding: Finding, failures: Sequence[JobResult]) -> set[str]:
    return {job.id for job in failures if job.step == finding.step and meets(job, finding.conditions)}


def _is_shared(finding: Finding) -> bool:
    """Says whether a finding shows something that the failures have in common.

    With two failed jobs, `model=a` is something in common. But `model=a or model=b` merely lists the two jobs.
    """
    return finding.matching_failures > max((len(values) for _, values in finding.conditions), default=finding.failures)


def _is_cause(finding: Finding) -> bool:
    """Says whether a finding is good enough to count as a cause: it fits several failed jobs and no passed job."""
    # A step with several failures and no pass counts as explained too.
    return not finding.matching_passes and _is_shared(finding) if finding.passes else finding.failures > 1


def abridged(groups: Sequence[Group], all_up_to: int, most_groups: int, few: int) -> tuple[Sequence[Group], int, str]:
    """Chooses which failures a short report shows.

    Returns the groups to show, how many jobs to list in each, and a phrase for what is left out, such as "12 failures".
    """
    total = sum(len(group.jobs) for group in groups)
    shown, each = (groups, total) if total <= all_up_to else (groups[:most_groups], few)
    hidden = total - sum(len(group.jobs[:each]) for group in shown)
    return shown, each, count(hidden, "failure") if hidden else ""
