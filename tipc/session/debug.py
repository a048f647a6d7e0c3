"""Writes what happens to each job into the debug log."""

import logging
from collections.abc import Iterable

from tipc.execute.debug import hide_from_log, masked_logger
from tipc.model.events import Event, JobFinished, JobRetrying, JobStarted, Launching, Listener, ServiceReady
from tipc.model.job import Job
from tipc.reuse.decided import Decided

log = masked_logger("tipc.jobs")


def debug_listeners() -> list[Listener]:
    """Returns a list with the listener that logs job events, or an empty list if the debug log is off."""
    return [_log_event] if log.isEnabledFor(logging.DEBUG) else []


def log_reuse(jobs: Iterable[Job], decided: Decided) -> None:
    if log.isEnabledFor(logging.DEBUG):
        for job in jobs:
            hide_from_log(job.texts)
            if reason := decided.reasons.get(job.id):
                log.debug("%s cannot be reused: %s", job.id, reason.text)
            else:
                log.debug("%s can be reused", job.id)


def _log_event(event: Event) -> None:
    match event:
        case Launching(job=job):
            hide_from_log(job.texts)
            log.debug("%s: launching %s as %s", job.id, "its skip_if" if event.probe else "its command", event.token)
        case JobStarted(job=job):
            where = f"{event.node} with cards [{','.join(event.cards)}]"
            log.debug("%s started attempt %d on %s: %s", job.id, event.attempt, where, job.command)
        case ServiceReady(job=job):
            log.debug("%s is ready", job.id)
        case JobRetrying(job=job):
            log.debug("%s will be retried: %s", job.id, event.reason)
        case JobFinished(job=job, result=result):
            hide_from_log(job.texts)
            if result.reused:
                log.debug("%s was reused from %s", job.id, result.reused_from or "this folder")
            else:
                why = f": {result.reason}" if result.reason else ""
                log.debug("%s ended as %s after %.3f s%s", job.id, result.status, result.seconds, why)
