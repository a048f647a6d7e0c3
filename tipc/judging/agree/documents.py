"""Checks that two JSON or JSON Lines files have the same structure, and that their numbers are close enough."""

import json
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from tipc.judging.agree.differences import Differences, File, Mismatch, distance
from tipc.judging.json_files import documents

_ABSENT = object()
_Place = tuple["_Place", str | int] | None  # A place is the parent's place and a key in the parent.


def compare_json(ours: File, theirs: File, found: Differences) -> None:
    records = zip_longest(*(documents(*file, found.checkpoint) for file in (ours, theirs)), fillvalue=_ABSENT)
    has_lines = not ours.path.lower().endswith(".json")
    for number, (value, expected) in enumerate(records, 1):
        if value is _ABSENT or expected is _ABSENT:
            counts = number - 1, number + sum(1 for _ in records)
            raise Mismatch("it has {:,} records instead of {:,}".format(*counts if value is _ABSENT else counts[::-1]))
        _compare(value, expected, f"record {number}, " if has_lines or number > 1 else "", found)


def _compare(top: Any, expected_top: Any, record: str, found: Differences) -> None:
    stack: list[tuple[_Place, Iterator[tuple[Any, tuple[Any, Any]]]]] = [(None, iter([(None, (top, expected_top))]))]
    while stack:
        parent, entries = stack[-1]
        for key, (value, expected) in entries:
            found.checkpoint()
            place = None if key is None else (parent, key)
            if isinstance(value, dict) and isinstance(expected, dict):
                stack.append((place, _paired(value, expected)))
                break
            if isinstance(value, list) and isinstance(expected, list) and len(value) == len(expected):
                stack.append((place, enumerate(zip(value, expected, strict=True))))
                break
            if type(value) in (int, float) and type(expected) in (int, float):
                if not found.agree(value, expected):
                    difference = distance(value, expected)
                    found.add(
                        record + _path(place, found) if found.is_worst(difference) else "", value, expected, difference
                    )
                continue
            found.total += 1
            if type(value) is not type(expected) or value != expected:
                found.add(record + _path(place, found), _shown(value, found), _shown(expected, found))
        else:
            stack.pop()


def _paired(one: dict[str, Any], other: dict[str, Any]) -> Iterator[tuple[str, tuple[Any, Any]]]:
    for key in chain(one, (key for key in other if key not in one)):
        yield key, (one.get(key, _ABSENT), other.get(key, _ABSENT))


def _path(place: _Place, found: Differences) -> str:
    parts = []
    while place:
        place, key = place
        parts.append(f"[{key}]" if isinstance(key, int) else f".{key}")
    path = "".join(reversed(parts)).removeprefix(".")
    return (path if len(path) <= 200 else found.quoted(path)) or "the top"


def _shown(value: Any, found: Differences) -> str:
    if isinstance(value, list):
        return f"a list of {len(value):,}"
    if isinstance(value, str):
        return found.quoted(value)
    return "nothing" if value is _ABSENT else "an object" if isinstance(value, dict) else json.dumps(value)
