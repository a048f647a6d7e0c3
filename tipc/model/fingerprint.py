"""The digest by which a later run knows that a job has not changed."""

import hashlib

from tipc.model.job import EdgeKind, Job
from tipc.model.rules import Agreement, Metric

_LATER_METRIC_KEYS = ("label", "file", "key", "take", "skip", "within", "min_ratio", "max_ratio", "unit")


def fingerprint(job: Job, skipped: bool = False) -> str:
    """Of the job as planned, checks included. Its cards and port may differ from run to run.

    Released journals hold these digests, so a key that came later adds to the facts only where it is set.
    """
    rules = job.rules
    checks = [(each.name, each.pattern, each.min, each.max) for each in rules.metrics] if rules.metrics else []
    text = ascii((job.command, job.cwd, sorted(job.env.items()), checks, list(rules.fail_on), rules.creates))
    if rules.ready:
        text += ascii(("ready", rules.ready))
    if skipped and rules.skip_if:
        text += ascii(("skip_if", rules.skip_if))
    if checks and (metrics := [(each.name, keys) for each in rules.metrics if (keys := _later_keys(each))]):
        text += ascii(("metrics", metrics))
    if job.edges and (against := job.targets(EdgeKind.REFERENCE)):
        text += ascii(("against", against))
    if rules.repeat > 1:
        text += ascii(("repeat", rules.repeat - 1))
    if rules.junit:
        text += ascii(("junit", rules.junit))
    if rules.agree:
        text += ascii(("agree", list(map(_agreement, rules.agree))))
    return hashlib.blake2s(text.encode(), digest_size=12).hexdigest()


def _agreement(entry: Agreement) -> tuple[object, ...]:
    """A default that is written out differs from one that is not, since it holds for integers too."""
    tolerances = [(entry.atol, 1e-8), (entry.rtol, 1e-5)]
    facts = [default if value is None else "written" if value == default else value for value, default in tolerances]
    return entry.file, entry.stored, *facts


def _later_keys(metric: Metric) -> dict[str, object]:
    keys = {key: value for key in _LATER_METRIC_KEYS if (value := getattr(metric, key)) != Metric._field_defaults[key]}
    return keys | ({"better": metric.better} if metric.within is not None else {})
