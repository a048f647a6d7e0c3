"""Compares what jobs ran on: the machine, the inherited variables, the interpreters and their packages.

These facts are kept in tables, and a table is identified by its digest. A job's `Key.environment` lists the digests of
the run's table, the job's table, and one table for each interpreter. A fact's value may end in `#` and a digest. That
ending is compared but never shown.
"""

import re
from collections.abc import Mapping

Facts = Mapping[str, str]  # one table, such as the versions of one interpreter's packages
Tables = Mapping[str, Facts]  # by digest

VARIABLE = "$"  # This starts the name of a fact about a variable.
INTERPRETER = "interpreter "  # This starts the name of a fact that holds the digest of an interpreter's table.
UNREADABLE = "unreadable"  # This fact says why the tables are incomplete.
_DIGEST = re.compile(r"#\w{24}$")


def own_facts(digests: str, tables: Tables) -> Facts:
    """Returns the facts in the run's table and the job's table, which are the first two in `digests`.

    Returns no facts if any table in `digests` is missing, as it is for a result from an earlier release.
    """
    names = digests.split()
    is_whole = all(name in tables for name in names)
    return {fact: value for name in names[:2] for fact, value in tables[name].items()} if is_whole else {}


def differences(old: str, new: str, tables: Tables) -> list[tuple[str, str]]:
    """Returns the name of each fact that differs, with a text such as `numpy 2.2.6 -> 2.4.6`. Variables come last."""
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
