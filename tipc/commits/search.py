"""Does the binary search between a good and a bad commit, and skips the commits that cannot be judged."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from tipc import git
from tipc.errors import TipcError, count


class Finding(NamedTuple):
    verdict: Literal["good", "bad", "skipped"]
    why: str


class Narrowed(NamedTuple):
    candidates: Sequence[str]  # One of these is the first bad commit. The oldest comes first.
    last_good: str  # It was tested, and is if possible a parent of the first candidate.
    skipped: dict[str, str]  # This has the reason for each skipped commit.


def check_ends(good: str, bad: str) -> None:
    if good == bad:
        raise TipcError(f"the good and the bad end are one commit, {good[:10]}, so no commit is to blame")
    if (fork := git.answer("merge-base", good, bad)) == good:
        return
    advice = f"they part at {fork[:10]}, so try that as --good" if fork else "they have no commit in common"
    if fork == bad:
        advice = "it comes after it, so the two may be swapped"
    elif git.is_shallow():
        advice = "this clone is shallow, so run `git fetch --unshallow`"
    raise TipcError(f"the good commit {good[:10]} is no ancestor of the bad one, {bad[:10]}; {advice}")


def narrow(good: str, bad: str, test: Callable[[str], Finding], notify: Callable[[str], None]) -> Narrowed:
    goods, skipped, skips_in_a_row, test = [good], dict[str, str](), 0, cache(test)
    while untested := [each for each in _best_first(bad, goods) if each != bad and each not in skipped]:
        # A breakage often lasts for many commits, so each further skip moves twice as far from the middle.
        commit = untested[min(2**skips_in_a_row - 1, len(untested) - 1)]
        verdict, why = test(commit)
        if verdict == "bad" and (inherited := _inherited(commit, goods, test)):
            verdict, why = "skipped", inherited
        notify(f"{commit[:10]} is {verdict}, out of {count(len(untested), 'untested commit')}: {why}")
        skips_in_a_row = skips_in_a_row + 1 if verdict == "skipped" else 0
        if verdict == "good":
            goods.append(commit)
        elif verdict == "bad":
            bad = commit
        else:
            skipped[commit] = why
    candidates = git.output("rev-list", "--topo-order", "--reverse", bad, "--not", *goods, "--").split()
    parents = git.output("rev-parse", f"{candidates[0]}^@").split()
    return Narrowed(candidates, next((each for each in parents if each in goods), goods[-1]), skipped)


def _inherited(commit: str, goods: Sequence[str], test: Callable[[str], Finding]) -> str:
    """Returns the reason to skip a failing commit that may only have inherited an old bug. Otherwise returns "".

    Say that a side branch forked from `main` while `main` was broken. The branch's commits fail since they lack the
    later fix, so they are not to blame.
    """
    if not (forks := git.answer("merge-base", "--all", commit, *goods).split()):
        return "it has no history in common with the good end"
    for fork in forks:
        if fork not in goods and (found := test(fork)).verdict != "good":
            return f"its branch began at {fork[:10]}, which is not good either: {found.why}"
    return ""


def _best_first(bad: str, goods: Sequence[str]) -> list[str]:
    """Lists the commits that may still be to blame. The one nearest the middle, the best to test, comes first."""
    lines = git.output("rev-list", "--bisect-all", bad, "--not", *goods, "--").splitlines()
    return [line.split()[0] for line in lines]
