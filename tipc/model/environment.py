"""Compares the environments of two jobs: the machine, the inherited variables and the installed packages.

An environment is stored as a few tables of facts, such as `{"numpy": "2.2.6"}`. Jobs share these tables, so a job
stores only their hashes (*digests*), in `Key.environment`.
"""

import re
from collections.abc import Mapping

Facts = Mapping[str, str]  # One table may hold, for example, the versions of an interpreter's packages.
Tables = Mapping[str, Facts]  # The keys are digests.

VARIABLE = "$"  # This starts the name of a fact about a variable.
INTERPRETER = "interpreter "  # This starts the name of a fact that holds the digest of an interpreter's table.
UNREADABLE = "unreadable"  # This fact says why the tables are incomplete.
_DIGEST = re.compile(r"#\w{24}$")  # A fact's value may end in a digest, which is compared but never shown.


def own_facts(digests: str, tables: Tables) -> Facts:
    """Returns the facts about a job's machine and environment variables.

    `digests` holds the job's keys into `tables`, joined by spaces. If `tables` lacks any of them, the result is empty.
    """
    # The first table holds for the whole run, and the second for this job. Each later one lists a Python's packages.
    names = digests.split()
    is_whole = all(name in tables for name in names)
    return {fact: value for name in names[:2] for fact, value in tables[name].items()} if is_whole else {}


def differences(old: str, new: str, tables: Tables) -> list[tuple[str, str]]:
    """Lists how two environments differ, as `(name, text)` pairs such as `("numpy", "numpy 2.2.6 -> 2.4.6")`.

    Environment variables come last in the list.
    """
    before, after = own_facts(old, tables), own_facts(new, tables)
    found: dict[tuple[str, str], None] = {}
    for name in _differing(before, after) if before and after else ():
        if name.startswith(INTERPRETER) and name in before and name in after:
            one, other = tables.get(before[name], {}), tables.get(after[name], {})
            found |= {(each, _in_words(each, one, other)): None for each in _differing(one, other)}
        elif name != UNREADABLE:
            found[name, _in_words(name, before, after)] = None
    return sorted(found, key=lambda each: (each[0].startswith(VARIABLE), " -> " not in each[1]))


def _differing(before: Facts, after: Facts) -> list[str]:
    return [name for name in {**after, **before} if before.get(name) != after.get(name)]


def _in_words(name: str, before: Facts, after: Facts) -> str:
    if name.startswith(VARIABLE):
        return f"{name.removeprefix(VARIABLE)} differs"
    old, new = (_DIGEST.sub("", facts.get(name, "")) for facts in (before, after))
    if old and new and old != new:
        return f"{name} {old} -> {new}"
    subject = name if name.startswith(INTERPRETER) else f"{name} {old or new}".rstrip()
    return f"{subject} {'is new' if name not in before else 'has changed' if name in after else 'is gone'}"
