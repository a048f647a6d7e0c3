"""Helps the commands to declare their options, and to group them under headings in `--help`."""

import os
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

# An option that is not named here comes last, under "Other options".
_HEADINGS = {
    "What to look for": "--metric --good --bad",
    "Comparing commits": "--rounds --link --tolerance",
    "Changing the matrix": "--set --python --append --skip-broken",
    "Selecting jobs": "--where --step --only --since --failed --pairwise --shard --lengths",
    "Reusing results": "--changed --resume --inputs --ignore-env",
    "Where jobs run": "--jobs --gpus --gpu-memory --card-memory --accelerator --executor --executor-option",
    "How jobs run": "--timeout --grace --retries --fail-fast --preload --interactive --update-golden",
    "Legacy configs": "--edit --dialect --driver --cpu --prepare",
    "Output": "--out --junit --dry-run --format --quiet --verbose",
}


class GroupedCommand(click.Command):
    """A command whose `--help` lists the options under headings, such as "Selecting jobs"."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        rows = {option.opts[-1]: row for option in options if (row := option.get_help_record(ctx))}
        sections = {
            heading: [rows.pop(name) for name in names.split() if name in rows] for heading, names in _HEADINGS.items()
        }
        for heading, section in (*sections.items(), ("Other options", list(rows.values()))):
            if section:
                with formatter.section(heading):
                    formatter.write_dl(section)


class OptionPath(click.Path):
    """A path option that expands a leading `~`, which the shell does not do in `--out=~/runs`.

    Otherwise tipc would make a folder named `~`, and the user might then type `rm -r ~`.
    """

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        is_home = isinstance(value, str) and (value == "~" or value.startswith("~/"))
        return super().convert(os.path.expanduser(value) if is_home else value, param, ctx)


def combined(*options: Decorator) -> Decorator:
    """Joins several options into one decorator, which commands can share."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate
