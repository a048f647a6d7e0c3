"""Where the files lie that a variant and its reference are compared by, since each repeat overwrites the last one's."""

import os

from tipc.model.rules import Rules


def files_of_repeat(rules: Rules, job_folder: str, repeat: int) -> list[str]:
    """The paths of the copies that are kept of one repeat's files. They lie where the job does not tidy up."""
    return [
        f"{job_folder}.repeats/{repeat}-{index}{os.path.splitext(path)[1]}" for index, path in enumerate(rules.compared)
    ]


def compared_files(rules: Rules, job_folder: str, repeats: int) -> list[str]:
    """All that a job has left for the comparison after this many repeats."""
    copies = [path for repeat in range(1, repeats) for path in files_of_repeat(rules, job_folder, repeat)]
    return rules.compared + copies
