"""Remembers a run's *settings*, such as `--set`, so that `--resume` and `--failed` can repeat them.

Otherwise a failed job could pass on its rerun only because it ran with different values.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from tipc.store.journal_reader import Journal

# Each key is what a later run can replace, as in {"--set size": ["size=1", "size=64"], "--cpu": []}.
Settings = Mapping[str, Sequence[str]]
FLAGS = ("--cpu", "--prepare")
ONLY_FOR_REUSE = ("--inputs", "--ignore-env")  # These change no job.
_SEPARATORS = {"--set": "=", "--append": "=", "--edit": ":"}
_REMEMBERED = (*_SEPARATORS, *FLAGS, *ONLY_FOR_REUSE, "--python", "--dialect", "--driver")


def settings_in(words: Iterable[str]) -> Settings:
    """Reads a command line, and returns the options to remember for `--resume` and `--failed`, such as `--set`."""
    settings: dict[str, list[str]] = {}
    rest = iter(words)
    for word in rest:
        option, equals, value = word.partition("=")
        if option in FLAGS:
            settings[option] = []
        elif option in _REMEMBERED:
            value = value if equals else next(rest, "")
            if option == "--python":
                option, value = "--set", f"python={value}"
            name = value.partition(_SEPARATORS[option])[0].strip() if option in _SEPARATORS else ""
            settings.setdefault(f"{option} {name}".strip(), []).append(value)
    return settings


def values_of(settings: Settings, option: str) -> tuple[str, ...]:
    return tuple(value for name, values in settings.items() if name.split()[0] == option for value in values)


def as_typed(settings: Settings) -> str:
    words = [name for name in settings if name in FLAGS]
    words += [word for name, values in settings.items() for value in values for word in (name.split()[0], value)]
    return shlex.join(words)


def with_replaced(earlier: Settings, given: Settings) -> Settings:
    """Returns the `earlier` settings, overridden by the `given` ones."""
    # The given settings must come last, because the last `--edit` of a config's line wins.
    return {**{name: values for name, values in earlier.items() if name not in given}, **given}


def settings_in_line(rerun: str | None) -> Settings:
    """Reads settings such as `--set` from a failed job's `tipc run ...` line. Older releases kept them only there."""
    return settings_in(shlex.split(rerun)) if rerun and rerun.startswith("tipc run ") else {}


def settings_of(journal: Journal) -> Settings:
    """Returns the settings of the latest run in the journal."""
    if "settings" in journal.header:
        return dict(journal.header["settings"])
    lines = (entry.result.rerun for entry in reversed(journal.entries.values()))
    return settings_in_line(next(filter(None, lines), None))
