"""Compares the files of a job, such as the int8 variant, with those of its reference job, such as fp32."""

from collections.abc import Iterator
from typing import NamedTuple

from tipc.judging.agree import check_file
from tipc.judging.agree.differences import File
from tipc.judging.evidence import Evidence, Verdict
from tipc.judging.files import Abandoned
from tipc.model.repeats import compared_files, files_of_repeat
from tipc.model.rules import Rules
from tipc.stamps import digest_of, stamp


class Side(NamedTuple):
    """Describes a finished job whose files are compared with another job's."""

    name: str
    rules: Rules
    folder: str
    repeats: int
    digest: str  # It was taken of the job's files when the job ended.

    def earlier_files(self, index: int) -> Iterator[tuple[int, str]]:
        """Finds the copies of one output file that were saved after the job's earlier repeats.

        `index` picks the file from `rules.compared`. Yields `(repeat number, path)` for each copy.
        """
        for repeat in range(1, self.repeats):
            yield repeat, files_of_repeat(self.rules, self.folder, repeat)[index]

    def is_untouched(self) -> bool:
        return digest_of(map(stamp, compared_files(self.rules, self.folder, self.repeats))) == self.digest


def compare_files(variant: Side, reference: Side, evidence: Evidence, verdict: Verdict) -> None:
    """Checks that a job's files agree with those of its reference job."""
    entries = [entry for entry in variant.rules.agree if entry.stored is None]
    found = Verdict()
    try:
        for index, (entry, path) in enumerate(zip(entries, reference.rules.compared, strict=True)):
            ours, theirs = File(entry.file, evidence.name(entry.file)), File(path, f"that of {reference.name}")
            check_file(entry, ours, theirs, evidence, last := Verdict())
            # With `repeat`, the earlier files of either job must also agree with the other job's final file.
            pairs = [(File(copy, f"{ours.name} of repeat {n}"), theirs) for n, copy in variant.earlier_files(index)]
            pairs += [(ours, File(copy, f"{theirs.name} in repeat {n}")) for n, copy in reference.earlier_files(index)]
            for one, other in pairs:
                if not last.problems:
                    check_file(entry, one, other, evidence, last)
            found.problems += last.problems
            found.agreed += [] if last.problems else last.agreed[:1]
    except Abandoned:
        verdict.is_partial = True
        return
    # This check comes last, so that it also catches a change made during the comparison.
    for side in (variant, reference):
        if not side.is_untouched():
            verdict.problems.append(
                f"agree: a file that {side.name} wrote was changed or removed before it was compared"
            )
            return
    verdict.problems += found.problems
    verdict.agreed += found.agreed
