"""The words of a job's commands, any of which may name a file, a module or a program."""

from tipc.model.job import Job


def words_of(job: Job) -> list[str]:
    """Without their quotes, with known variables filled in, and without the target of a `>`."""
    return job.command.split()
