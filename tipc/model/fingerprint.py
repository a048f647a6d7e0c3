"""The digest by which a later run knows that a job has not changed."""

import hashlib

from tipc.model.job import Job


def fingerprint(job: Job, skipped: bool = False) -> str:
    """Of the job as planned, checks included. Its cards and port may differ from run to run.

    Released journals hold these digests, so a key that came later adds to the facts only where it is set.
    """
    rules = job.rules
    checks = [(metric.name, metric.pattern, metric.min, metric.max) for metric in rules.metrics]
    facts = (job.command, job.cwd, sorted(job.env.items()), checks, list(rules.fail_on), rules.creates)
    later = {"ready": rules.ready, "skip_if": skipped and rules.skip_if}
    text = ascii(facts) + "".join(ascii(entry) for entry in later.items() if entry[1])
    return hashlib.blake2s(text.encode(), digest_size=12).hexdigest()
