"""Removes the secrets from the settings and variables that a run stores or prints."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from tipc.errors import TipcError
from tipc.masking import MASK, Masker, is_secret_name
from tipc.plan.secrets import masker_for
from tipc.plan.suite import Suite
from tipc.plan.variables import variables_read
from tipc.store.settings import Settings

_SEARCHED_JOBS = 5000


def without_secrets(suite: Suite, settings: Settings) -> Settings:
    if not any(settings.values()):
        return settings
    mask = _masker(suite, [value for values in settings.values() for value in values])
    for name, values in settings.items():
        if name.startswith("--edit ") and is_secret_name(name.split()[-1].strip("-").replace("-", "_")):
            for value in values:
                mask.learn(value.partition(":")[2])
    return {name: list(map(mask, values)) for name, values in settings.items()}


def refuse_masked(settings: Settings) -> None:
    """Raises `TipcError` if a setting holds a masked secret, as when it was copied from a journal or a report."""
    if names := [name for name, values in settings.items() if any(MASK in value for value in values)]:
        raise TipcError(f"{', '.join(names)}: {MASK} stands for a secret, which tipc does not store; give its value")


def variable_assignments(suite: Suite) -> str:
    """Returns a `NAME=value ` prefix for a command line, with the environment variables that the matrices read.

    Variables that hold secrets are left out.
    """
    names = {name for planner in suite.planners for name in variables_read(planner.spec)}
    values = {name: os.environ[name] for name in sorted(names) if name in os.environ and not is_secret_name(name)}
    if not values:
        return ""
    mask = _masker(suite, values.values())
    values = {name: value for name, value in values.items() if mask(value) == value}
    start = "" if all(name.isascii() and name.isidentifier() for name in values) else "env "
    return start + "".join(f"{shlex.quote(name)}={shlex.quote(value)} " for name, value in values.items())


def _masker(suite: Suite, texts: Iterable[str]) -> Masker:
    """Returns a masker that hides the secrets found in the matrices, in `texts` and in the plan's first jobs.

    Jobs are searched because some secrets show only in a command, as in `--token {{ t }}`.
    """
    mask = masker_for(suite.planners)
    mask.learn_from(*texts)
    with suppress(TipcError):  # The run itself reports the error later.
        for job in islice(suite.jobs(), _SEARCHED_JOBS):
            mask.learn_from(*job.texts)
    return mask
