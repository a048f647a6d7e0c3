"""Compares a job's output file with another job's, or with a stored copy. The file's suffix decides the format."""

import os

from tipc.errors import count
from tipc.judging.agree.differences import Differences, File, Mismatch
from tipc.judging.evidence import Evidence, Verdict
from tipc.judging.files import Unusable
from tipc.model.rules import Agreement


def check_file(entry: Agreement, ours: File, theirs: File, evidence: Evidence, verdict: Verdict) -> None:
    name, its_name = ours.name, theirs.name
    found = Differences(entry.atol, entry.rtol, evidence.mask, evidence.checkpoint)
    try:
        _compare(ours, theirs, found)
    except Mismatch as error:
        verdict.problems.append(f"agree: {name} differs from {its_name}: {error}")
    except Unusable as error:
        verdict.problems.append(f"agree: {error}" if str(error).startswith(name) else f"agree: for {name}, {error}")
    else:
        if found.differing:
            verdict.problems.append(f"agree: {name} differs from {its_name} {found.description()}")
        elif not found.total:
            verdict.problems.append(f"agree: {name} holds no value, and nor does {its_name}, so nothing was compared")
        else:
            closeness = f"the largest difference is {found.largest:.3g}" if found.largest else "all are equal"
            verdict.agreed.append(f"{name} agrees with {its_name} in {count(found.total, 'value')}; {closeness}")


def _compare(ours: File, theirs: File, found: Differences) -> None:
    suffix = os.path.splitext(ours.path)[1].lower()
    if suffix in (".npy", ".npz"):
        try:
            from tipc.judging.agree import arrays
        except ImportError as error:
            raise Unusable(f"{ours.name} needs NumPy, which does not load: {error}") from None
        (arrays.compare_npy if suffix == ".npy" else arrays.compare_npz)(ours, theirs, found)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        from tipc.judging.agree.documents import compare_json

        compare_json(ours, theirs, found)
    else:
        from tipc.judging.agree.text import compare_text

        compare_text(ours, theirs, found)
