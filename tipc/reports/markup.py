"""Quotes users' text as Markdown code, so that GitHub does not turn it into @mentions, links or HTML."""

import re
from collections.abc import Iterable

from tipc.text import one_line

LARGEST = 60_000  # This is in bytes. A GitHub comment holds 65,536 characters, and a job summary 1 MiB.
_LONGEST_SPAN = 400


def code(text: str) -> str:
    text = one_line(text)
    text = text if len(text) <= _LONGEST_SPAN else f"{text[: _LONGEST_SPAN // 2]}…{text[-_LONGEST_SPAN // 2 :]}"
    fence = _fence(text, 1)
    padding = " " if not text or text[0] in "` " or text[-1] in "` " else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def cell(text: str) -> str:
    return code(text).replace("|", "\\|")


def block(lines: Iterable[str]) -> str:
    text = "\n".join(one_line(line.expandtabs()) for line in lines)
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def document(blocks: Iterable[str], apology: str) -> str:
    """Joins the blocks into a document within GitHub's size limit, ending with `apology` if any did not fit.

    A block is never cut in the middle, since that could leave a code fence open.
    """
    kept, bytes_left, complete = [], LARGEST - len(apology) - 1, True
    for text in filter(None, blocks):
        if (size := len(text.encode()) + 2) > bytes_left:
            complete = False
        else:
            kept.append(text)
            bytes_left -= size
    return "\n\n".join(kept if complete else [*kept, apology]) + "\n"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
