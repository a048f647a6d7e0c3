"""Names the copies that are kept of each repeat's `agree` files, since the next repeat overwrites the originals."""

import os

from tipc.model.rules import Rules


def files_of_repeat(rules: Rules, job_folder: str, repeat: int) -> list[str]:
    """Returns the paths of the copies of one repeat's files. They lie outside `job.dir`, which the job may empty."""
    return [
        f"{job_folder}.repeats/{repeat}-{index}{os.path.splitext(path)[1]}" for index, path in enumerate(rules.compared)
    ]


def compared_files(rules: Rules, job_folder: str, repeats: int) -> list[str]:
    """Returns the files to compare after `repeats` repeats: the last one's files, and the earlier ones' copies."""
    copies = [path for repeat in range(1, repeats) for path in files_of_repeat(rules, job_folder, repeat)]
    return rules.compared + copies
