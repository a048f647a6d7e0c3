"""Formats the stack traces of a hung job, to show where its processes were stuck."""

import os
import re
from collections.abc import Sequence

from tipc.errors import count, listing
from tipc.model.results import JobResult, Stack

_FRAME = re.compile(r'  File "(.*)", line (\S+) in (.*)')
_LIBRARY = re.compile(r"^<frozen |/(site|dist)-packages/|/lib(64)?/python[\d.]+t?/")
_MOST_OWN_FRAMES = 3


def full_stacks(stacks: Sequence[Stack]) -> str:
    return "\n\n".join(f"{', '.join(stack.processes)}: {stack.text}" for stack in stacks)


def stack_lines(stacks: Sequence[Stack], most: int) -> list[str]:
    lines = [f"{listing(stack.processes, 3)}: {_place(stack)}" for stack in stacks[:most]]
    if hidden := sum(len(stack.processes) for stack in stacks[most:]):
        lines.append(f"and {hidden:,} more in {count(len(stacks) - most, 'other place')}; see the log")
    return lines


def hung_in(job: JobResult) -> str:
    """Returns the function in which a job hung, so that hangs in different functions are reported separately.

    Returns "" unless the job was ended for printing nothing for too long (the step's `silence`).
    """
    is_hung = job.stacks and job.reason.startswith("no output")
    return f" {_place(job.stacks[0]).partition(' (')[0]}" if is_hung else ""


def _place(stack: Stack) -> str:
    """Sums up a stack trace in one line, such as `in step (train.py:12), inside wait (threading.py:320)`."""
    main = stack.text.partition("\nanother thread")[0]
    if not (frames := _FRAME.findall(main)):
        return main
    shown = [f"{name} ({os.path.basename(file)}:{line})" for file, line, name in frames]
    own = [depth for depth, (file, _, _) in enumerate(frames) if not _LIBRARY.search(file)]
    if not own:
        return f"in {' < '.join(shown[:_MOST_OWN_FRAMES])}"
    inside = f", inside {shown[0]}" if own[0] else ""
    return f"in {' < '.join(shown[depth] for depth in own[:_MOST_OWN_FRAMES])}{inside}"
