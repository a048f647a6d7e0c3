"""Defines the options for loading a matrix or a legacy config, such as `--set` and `--dialect`."""

from collections.abc import Sequence
from typing import NamedTuple

from tipc.matrix.overrides import Overrides


class LoadOptions(NamedTuple):
    dialect: str | None = None
    cpu: bool = False
    prepare: bool = False
    overrides: Overrides = {}  # noqa: RUF012
    driver: str | None = None
    edits: Sequence[str] = ()  # Each is KEY:VALUE or LINE:VALUE.
    appends: Sequence[str] = ()  # Each is STEP=WORDS.
    # A driver is recorded for this mode. `None` means all its modes, and "" means that the user named none.
    mode: str | None = None
    gpu_id: str | None = None  # This is the driver's third argument.
    may_record: bool = True
    skip_broken: bool = False  # The run goes on without the files that have errors.
