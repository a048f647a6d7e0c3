"""Describes what a set of failed jobs has in common, and puts that into a sentence for the reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tipc.errors import count, listing

Quote = Callable[[str], str]  # It makes a user's text safe for one kind of report.


class AxisValues(NamedTuple):
    """Describes a condition on one axis, such as `model=vit or model=swin`."""

    axis: str
    values: tuple[str, ...]


class Where(AxisValues):
    """Describes a condition on where a job ran, such as "card 3" or "node gpu07"."""


Clause = tuple[AxisValues, ...]


@dataclass(frozen=True)
class Finding:
    step: str  # It is empty if a card or a node is blamed for failures in several steps.
    failures: int  # This counts the failures that were examined.
    passes: int  # This counts the passes of the same step in the same matrix files.
    conditions: Clause = ()
    matching_failures: int = 0
    matching_passes: int = 0
    alternatives: tuple[Clause, ...] = ()  # These fit the same failures, and no pass either.
    among_files: bool = False  # The step's passes in other matrix files were left out.
    among_steps: bool = False  # Other steps have failures too, so the sentence names its step.
    tests: tuple[str, ...] = ()  # If any are named, the counts are of their results and not of whole jobs.

    @property
    def separates(self) -> bool:
        """Tells whether this finding fits every failed job and no passed job."""
        return bool(self.conditions) and self.matching_failures == self.failures and not self.matching_passes

    @property
    def blames_a_place(self) -> bool:
        return _is_place(self.conditions)

    def sentence(self, quote: Quote) -> str:
        if self.blames_a_place:
            return self._of_place(quote)
        step = quote(self.step) + (" in the same file" if self.among_files else "")
        if self.tests:
            return self._of_tests(step, quote)
        if not self.passes:
            return f"no job of {step} passed, so there is nothing to compare with"
        if not self.conditions:
            them = "it" if self.failures == 1 else "them"
            return f"found no axis values that set {them} apart from the passes of {step}"
        claim = f"{self._subject()} {'has' if self.matching_failures == 1 else 'have'} {phrase(self.conditions, quote)}"
        claim = f"in {quote(self.step)}, {claim}" if self.among_steps else claim
        if self.matching_passes:
            verb = "does" if self.matching_passes == 1 else "do"
            return f"{claim}, but so {verb} {self.matching_passes:,} of the {self.passes:,} passes of {step}"
        those = {1: "that", 2: "both"}.get(len(self.conditions), "all of these")
        return f"{claim}, and no pass of {step} has {those}{self._alternatives(quote)}"

    def _of_place(self, quote: Quote) -> str:
        tests = f" of {listing(map(quote, self.tests), 3)}" if self.tests else ""
        passes = f"{self.matching_passes:,}" if self.matching_passes else "none"
        claim = f"{self._subject()}{tests} ran on {phrase(self.conditions, quote)}"
        step = f" {'in' if tests else 'of'} {quote(self.step)}" if self.step else ""
        others = "the one pass" if self.passes == 1 else f"the {self.passes:,} passes"
        return f"{claim}, and {passes} of {others}{step} did{self._alternatives(quote)}"

    def _of_tests(self, step: str, quote: Quote) -> str:
        test = "each of " * (len(self.tests) > 1) + listing(map(quote, self.tests), 3)
        if not self.passes:
            return f"{test} passed in no job of {step}, so there is nothing to compare with"
        if not self.conditions:
            return f"found no axis values that set the failures of {test} apart from its passes in {step}"
        start, clause = f"in {step}, " * (self.among_steps or self.among_files), phrase(self.conditions, quote)
        if self.matching_passes:
            jobs = f"{self.matching_passes:,} of the jobs with that"
            return f"{start}{test} fails only where {clause} ({count(self.failures, 'job')}), but passes in {jobs}"
        share = count(self.failures, "job")
        share = share if self.separates else f"{self.matching_failures:,} of its {self.failures:,} failures"
        passes = f"passes in {count(self.passes, 'job')} without that"
        return f"{start}{test} fails wherever {clause} ({share}), and {passes}{self._alternatives(quote)}"

    def _alternatives(self, quote: Quote) -> str:
        others = [phrase(clause, quote) for clause in self.alternatives[:2]]
        others += ["others"] if self.alternatives[2:] else []
        return f" (the results fit these just as well: {'; '.join(others)})" if others else ""

    def _subject(self) -> str:
        if self.matching_failures < self.failures:
            return f"{self.matching_failures:,} of the {count(self.failures, 'failure')}"
        return {1: "the failure", 2: "both failures"}.get(self.failures, f"all {self.failures:,} failures")


def _is_place(clause: Clause) -> bool:
    return any(isinstance(condition, Where) for condition in clause)


def phrase(clause: Clause, quote: Quote) -> str:
    if _is_place(clause):
        return " of ".join(quote(f"{kind} {values[0]}") for kind, values in clause)
    parts = []
    for axis, values in clause:
        choices = " or ".join(quote(f"{axis}={value}") for value in values)
        parts.append(f"({choices})" if len(values) > 1 and len(clause) > 1 else choices)
    return " and ".join(parts)
