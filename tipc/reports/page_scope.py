"""Writes the HTML report's notice that a run covers only some of the jobs, as in "Incomplete: 3 of 40 jobs"."""

import html
import shlex
from collections.abc import Iterator

from tipc.errors import TipcError, count, listing
from tipc.model.results import MOST_COUNTED, Results
from tipc.store.journal_reader import Journal
from tipc.text import one_line

_OPTIONS = {"where": "--where", "steps": "--step", "only": "--only"}
_MOST_SELECTORS = 6


def scope(results: Results) -> str:
    """Returns an HTML notice such as "Incomplete: 3 of 40 jobs", or "" if every job of the plan has ended."""
    ended, whole = len(results.jobs) - results.counts["cancelled"], max(results.plan_size, results.total)
    is_selection = results.partial or results.total < whole
    causes = list(results.gaps)
    if results.interrupted or ended < results.total:
        is_stopped = results.interrupted or results.counts["cancelled"]
        causes.append("the run was stopped" if is_stopped else "the others have no result")
    if not causes and (not is_selection or results.plan_size == results.total):
        return ""
    if is_selection and results.plan_size < results.total:  # The size of the plan is not known.
        size = f"{ended:,} of " * (ended < whole) + count(whole, "selected job")
    else:
        size = f"{ended:,} of {'at most ' * (is_selection and whole > MOST_COUNTED)}{count(whole, 'job')}"
    text = f"Incomplete: {size}; {'; '.join(causes)}" if causes else size
    selection = listing(dict.fromkeys(_selectors(results)), _MOST_SELECTORS) if is_selection else ""
    selected = f" selected by <code>{html.escape(one_line(selection))}</code>" if selection else ""
    kind = "incomplete" if causes else "selection"
    return f'<p id="scope" class="{kind}"><strong>{html.escape(one_line(text))}</strong>{selected}</p>'


def _selectors(results: Results) -> Iterator[str]:
    """Yields, for each run, the options that selected its jobs, such as `--step train --pairwise`."""
    for folder in results.folders:
        try:
            selections = Journal(folder).selections
        except TipcError:  # The run folder may have been removed.
            continue
        for each in selections:
            words = [f"{_OPTIONS[key]} {_quoted(value)}" for key in _OPTIONS for value in each.get(key, ())]
            words[_MOST_SELECTORS:] = [f"and {len(words) - _MOST_SELECTORS:,} more"] * (len(words) > _MOST_SELECTORS)
            words += ["--pairwise"] * bool(each.get("pairwise"))
            if each.get("shard") and not results.merged_from and not results.gaps:
                words.append("--shard {}/{}".format(*each["shard"]))
            if words:
                yield " ".join(words)


def _quoted(text: str) -> str:
    """Quotes text for the shell, preferring the readable `"gpu == '0'"` to escaped single quotes."""
    return f'"{text}"' if "'" in text and set(text).isdisjoint('"$`\\!') else shlex.quote(text)
