"""What Slurm says, in the words of its sources, and how tipc backs off."""

import pytest

from tipc.executors.slurm.backlog import Backlog
from tipc.executors.slurm.messages import NEVER_STARTS, ON_HOLD, USER_LIMIT, temporary_refusal

POLICY = (
    "srun: error: Unable to allocate resources: "
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)\n"
)


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        *[(reason, ON_HOLD) for reason in ("InvalidAccount", "InvalidQOS", "PartitionDown", "PartitionInactive")],
        *[(reason, NEVER_STARTS) for reason in ("PartitionTimeLimit", "QOSMaxGRESPerJob", "QOSMinCpuNotSatisfied")],
        *[(reason, USER_LIMIT) for reason in ("QOSMaxJobsPerUserLimit", "QOSMaxGRESPerUser", "AssocMaxJobsLimit")],
        *[(reason, None) for reason in ("Resources", "Priority", "AssocGrpGRES", "MaxJobsPerAccount")],
    ],
)
def test_reasons_in_the_queue(reason, kind):
    assert [each for each in (NEVER_STARTS, ON_HOLD, USER_LIMIT) if each.fullmatch(reason)] == [kind] * bool(kind)


@pytest.mark.parametrize(
    "limit",
    ["QOSMaxSubmitJobPerUserLimit", "AssocMaxSubmitJobLimit", "AssocGrpSubmitJobsLimit", "MaxSubmitJobsPerAccount"],
)
def test_a_submit_limit_is_temporary(limit):
    assert temporary_refusal(f"srun: error: {limit}\n{POLICY}") == limit


def test_other_refusals():
    full = "srun: error: Slurm job queue full, sleeping and retrying.\n"
    assert temporary_refusal(full) == "its queue is full"
    assert temporary_refusal(full + "srun: Job allocation 7 has been revoked\n") is None
    assert temporary_refusal(f"srun: error: QOSMaxGRESPerJob\n{POLICY}") is None


def test_refused_launches_are_tried_ever_more_rarely_until_there_is_room():
    backlog, tries = Backlog(), []
    for launch in "bca":
        backlog.add_refused(launch, ord(launch), "limit", 0)
    for now in range(200):
        if due := backlog.take_due(now):
            tries.append(now)
            backlog.add_refused(*due, "limit", now)
    assert tries == [1, 3, 7, 15, 31, 63, 123, 183]
    backlog.hurry()
    assert [backlog.take_due(now)[0] for now in (200, 201, 202)] == list("abc")
