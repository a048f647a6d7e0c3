"""The README and the pages of docs/."""

import re

from support import REPOSITORY

PAGES = {path.name: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)
