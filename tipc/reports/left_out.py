"""Lists the matrices that were found but did not run."""

from collections import defaultdict
from collections.abc import Callable

from tipc.errors import listing
from tipc.model.results import Results

_ALL_UP_TO = 60  # With more matrices than this, each reason lists only a few.
_FEW, _MOST_REASONS = 5, 20


def left_out_count(results: Results) -> str:
    number = len(results.left_out)
    return f"{number:,} {'matrix' if number == 1 else 'matrices'} left out"


def by_reason(results: Results) -> list[tuple[str, list[str]]]:
    """Returns each reason why matrices did not run, with the paths of those matrices.

    The rarest reason comes first, so that one broken file stands out among a hundred that just lack the chosen mode.
    """
    paths: defaultdict[str, list[str]] = defaultdict(list)
    for path, reason in results.left_out.items():
        paths[reason].append(path)
    return sorted(paths.items(), key=lambda group: len(group[1]))


def left_out_lines(results: Results, quote: Callable[[str], str]) -> list[str]:
    """Returns a line for each reason why matrices did not run, with their paths. A long list is cut short."""
    groups = by_reason(results)
    is_long = len(results.left_out) > _ALL_UP_TO
    shown, most = (groups[:_MOST_REASONS], _FEW) if is_long else (groups, _ALL_UP_TO)
    lines = [f"{listing(map(quote, paths), most)}: {quote(reason)}" for reason, paths in shown]
    if hidden := len(results.left_out) - sum(len(paths[:most]) for _, paths in shown):
        lines.append(f"Not shown: {hidden:,} of them. The HTML, JSON and JUnit reports name them all.")
    return lines
