"""Defines the options that decide how a file is read."""

from collections.abc import Sequence
from typing import NamedTuple

from tipc.matrix.overrides import Overrides


class LoadOptions(NamedTuple):
    dialect: str | None = None
    cpu: bool = False
    prepare: bool = False
    overrides: Overrides = {}  # noqa: RUF012
    driver: str | None = None
    edits: Sequence[str] = ()  # each KEY:VALUE or LINE:VALUE
    appends: Sequence[str] = ()  # each STEP=WORDS
    # A driver is recorded for one mode. `None` stands for each that its chain has, and "" for a user who named none.
    mode: str | None = None
    gpu_id: str | None = None  # the driver's third argument
    may_record: bool = True
    skip_broken: bool = False  # the run goes on without the files that have errors
