"""Handles `against`, `agree` and `golden` while jobs are planned, and refuses comparisons that make no sense."""

import os
from typing import Any

from tipc.model.job import Job
from tipc.model.paths import real_outputs
from tipc.model.rules import RELATIVE_KEYS, Rules
from tipc.model.values import BadValue


def as_reference(step: dict[str, Any]) -> dict[str, Any]:
    """Returns a copy of the step without its tolerances, for building the reference jobs.

    A reference is not compared with itself, so it needs no tolerance. If fp32 is the reference, users can thus write
    `within = { by = "precision", fp16 = 0.1 }` with no entry for fp32.
    """
    changed = dict(step)
    if "metrics" in step and "against" in step:
        # The golden check still uses `within`. The rest become 1, since a tolerance marks a metric as compared.
        unused = set(RELATIVE_KEYS) - ({"within"} if "golden" in step else set())
        changed["metrics"] = {
            name: keys | dict.fromkeys(keys.keys() & unused, 1) for name, keys in step["metrics"].items()
        }
    if "agree" in step:
        entries = step["agree"] if isinstance(step["agree"], list) else [step["agree"]]
        changed["agree"] = [entry if "with" in entry else {"file": entry["file"]} for entry in entries]
    return changed


def check_compared_files(job: Job, reference: Job | None) -> None:
    """Refuses an `agree` entry that would compare a file with itself, since that check could never fail."""
    path = ("steps", job.step, "agree")
    for entry in job.rules.agree:
        if entry.stored is not None and os.path.realpath(entry.stored) == os.path.realpath(entry.file):
            raise BadValue(f"{entry.file} is compared with itself; `with` names a stored copy", path)
    if reference and (shared := real_outputs(job).keys() & real_outputs(reference, compared=True).keys()):
        advice = "put the axes in the path, or use {{ job.dir }}"
        name = real_outputs(job)[min(shared)]
        raise BadValue(f"{job.id} and its reference {reference.id} both write {name}; {advice}", path)


def check_golden(rules: Rules, step: str) -> None:
    """Refuses a `golden` file that no metric uses, or that the job writes itself."""
    path = ("steps", step, "golden")
    if not rules.golden:
        # With `golden = ""` and no `against`, a margin such as `within = "1%"` has no value to compare with.
        if not rules.has_against and any(metric.is_relative for metric in rules.metrics):
            raise BadValue("this is empty, so the metrics have nothing to be compared with", path)
    elif not rules.golden_metrics:
        raise BadValue('no metric is held to this file; give one a margin, as in within = "1%"', path)
    elif os.path.realpath(rules.golden) in map(os.path.realpath, rules.outputs):
        raise BadValue(f"the job writes {rules.golden} itself; `golden` names a stored file", path)
