"""The digest by which a later run knows that a job has not changed."""

import hashlib

from tipc.model.job import EdgeKind, Job
from tipc.model.rules import Metric

_LATER_METRIC_KEYS = ("label", "file", "key", "take", "skip", "within", "min_ratio", "max_ratio")


def fingerprint(job: Job, skipped: bool = False) -> str:
    """Of the job as planned, checks included. Its cards and port may differ from run to run.

    Released journals hold these digests, so a key that came later adds to the facts only where it is set.
    """
    rules = job.rules
    checks = [(metric.name, metric.pattern, metric.min, metric.max) for metric in rules.metrics]
    facts = (job.command, job.cwd, sorted(job.env.items()), checks, list(rules.fail_on), rules.creates)
    later = {
        "ready": rules.ready,
        "skip_if": skipped and rules.skip_if,
        "metrics": [(metric.name, keys) for metric in rules.metrics if (keys := _later_keys(metric))],
        "against": job.edges and job.targets(EdgeKind.REFERENCE),
        "repeat": rules.repeat - 1,
        "junit": rules.junit,
        "agree": list(map(tuple, rules.agree)),
    }
    text = ascii(facts) + "".join(ascii(entry) for entry in later.items() if entry[1])
    return hashlib.blake2s(text.encode(), digest_size=12).hexdigest()


def _later_keys(metric: Metric) -> dict[str, object]:
    keys = {key: value for key in _LATER_METRIC_KEYS if (value := getattr(metric, key)) != Metric._field_defaults[key]}
    return keys | ({"better": metric.direction} if metric.within is not None else {})
