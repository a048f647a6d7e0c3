"""Interprets Slurm's messages, and its reasons for keeping a job in the queue."""

import re

from tipc.execute.executor import Ended, Launch

UNREACHABLE = re.compile(r"Unable to contact slurm controller|Expired or invalid job")
NO_SUCH_NODE = re.compile(r"node configuration is not available|Invalid generic resource")
SUBMIT_LIMIT = re.compile(r"\w*(Max|Grp)Submit\w+|MaxJobCount")
USER_LIMIT = re.compile(r"QOSMax\w+PerUser\w*|AssocMax(Jobs|SubmitJob)Limit")  # These count only the user's jobs.
_CLOSED_PARTITION = re.compile(r"Required partition not available")
_FULL_QUEUE = re.compile(r"sleeping and retrying\.\n$")  # This is srun's last message when it gives up.

# A job that waits for the first kind of reason never starts. The second kind ends when an administrator acts.
NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|Config)|BadConstraints|DependencyNeverSatisfied"
    r"|(Assoc|QOS)Max\w+Per(Job|Node)\w*|QOSMin\w+|MaxMemPerLimit"
)
ON_HOLD = re.compile(r"Partition(Down|Inactive)|Invalid(Account|QOS)")

# srun's exit status does not tell these apart; it is even 0 after a node has failed.
NODE_LOST = re.compile(r"Node failure on|DUE TO NODE FAILURE")
_PREEMPTED = re.compile(r"DUE TO (PREEMPTION|JOB REQUEUE)")
_OVERDUE = re.compile(r"DUE TO TIME LIMIT")
_CANCELLED = re.compile(r"\*\*\* .* CANCELLED AT|has been (cancelled|revoked)|Force Terminated|Job step aborted")
_OUT_OF_MEMORY = re.compile(r"oom.kill|Out Of Memory")


def summarize(messages: str) -> str:
    """Returns Slurm's last few messages in one line."""
    lines = (re.sub(r"^(\S+: )?(error|fatal): |^srun: ", "", line).strip() for line in messages.splitlines())
    return "; ".join(list(dict.fromkeys(filter(None, lines)))[-3:])


def temporary_refusal(messages: str) -> str | None:
    """Returns the reason if Slurm refused a job only for now, as when its queue is full. Otherwise returns `None`."""
    if limit := SUBMIT_LIMIT.search(messages):
        return limit[0]
    if _CLOSED_PARTITION.search(messages):
        return "the partition is inactive or drained"
    return "its queue is full" if _FULL_QUEUE.search(messages) else None


def interpret(launch: Launch, node: str | None, outcome: Ended | None, messages: str, status: int) -> Ended:
    """Works out how a job ended, from what `srun` printed (`messages`) and its exit `status`.

    `outcome` is what tipc already knows, such as the exit code that the node reported. It is `None` if tipc has heard
    nothing, as when the node was lost.
    """
    if outcome and (not node or not _CANCELLED.search(messages)):
        is_starved = outcome.exit_code and _OUT_OF_MEMORY.search(messages)
        return outcome._replace(problem="it ran out of the memory that Slurm granted") if is_starved else outcome
    if NODE_LOST.search(messages):
        return Ended(launch, None, f"node {node} was lost" if node else "its node was lost", lost=True)
    if _PREEMPTED.search(messages):
        return Ended(launch, None, "Slurm gave its node to another job", lost=True)
    if _OVERDUE.search(messages):
        return Ended(launch, None, "Slurm ended it at its time limit")
    if _CANCELLED.search(messages):
        return Ended(launch, None, "cancelled in Slurm, not by tipc")
    return Ended(launch, None, f"srun failed: {summarize(messages) or f'status {status}'}")
