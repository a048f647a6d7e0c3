"""Says where a job's `agree` files are copied after each repeat, before the next repeat overwrites them."""

import os

from tipc.model.rules import Rules


def files_of_repeat(rules: Rules, job_folder: str, repeat: int) -> list[str]:
    """Returns the paths to which one repeat's `agree` files are copied.

    They lie outside `job.dir`, because the next repeat may empty that folder.
    """
    return [
        f"{job_folder}.repeats/{repeat}-{index}{os.path.splitext(path)[1]}" for index, path in enumerate(rules.compared)
    ]


def compared_files(rules: Rules, job_folder: str, repeats: int) -> list[str]:
    """Returns the paths of a job's `agree` files, followed by the copies saved from its earlier repeats."""
    copies = [path for repeat in range(1, repeats) for path in files_of_repeat(rules, job_folder, repeat)]
    return rules.compared + copies
