"""The type of the options that take a path."""

import os
from typing import Any

import click


class OptionPath(click.Path):
    """The shell leaves the `~` of `--out=~/runs` alone, and a folder with that name is dangerous to remove."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        is_home = isinstance(value, str) and (value == "~" or value.startswith("~/"))
        return super().convert(os.path.expanduser(value) if is_home else value, param, ctx)
