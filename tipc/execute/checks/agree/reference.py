"""Compares a variant's files with its reference's."""

from tipc.execute.checks.agree import check_file
from tipc.execute.checks.evidence import Evidence, Verdict
from tipc.execute.checks.files import Abandoned
from tipc.execute.references import Reference
from tipc.model.job import Job
from tipc.model.results import differing_values
from tipc.stamps import digest_of, stamp


def compare_files(job: Job, evidence: Evidence, verdict: Verdict, reference: Reference) -> None:
    other = differing_values(reference.job.params, job.params)
    entries = [entry for entry in job.rules.agree if entry.stored is None]
    found = Verdict()
    try:
        for entry, path in zip(entries, reference.job.rules.compared, strict=True):
            check_file(entry, path, f"that of {other}", evidence, found)
    except Abandoned:
        verdict.is_partial = True
        return
    # Asked last, so that it also covers the time that the comparison took.
    for whose, rules, digest in (
        ("it", job.rules, verdict.compared),
        (other, reference.job.rules, reference.result.compared),
    ):
        if digest_of(map(stamp, rules.compared)) != digest:
            verdict.problems.append(f"agree: a file that {whose} wrote was changed or removed before it was compared")
            return
    verdict.problems += found.problems
    verdict.warnings += found.warnings
    verdict.agreed += found.agreed
