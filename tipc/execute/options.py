"""Holds and checks the options of a run, whether they come from the command line or the library."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from tipc.errors import TipcError
from tipc.model.values import BadValue, parse_size

DEFAULT_GRACE = 5.0


@dataclass(frozen=True, kw_only=True)
class Options:
    jobs: int | None = None
    gpus: str | Sequence[int | str] | None = None
    out: str | PathLike[str] | None = None
    resume: bool | str | PathLike[str] = False
    changed: bool = False
    inputs: Sequence[str] = ()
    ignore_env: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # A rerun takes these again. They hold no secrets.
    broke_off: Collection[str] = ()  # These jobs failed in an earlier run, so their `skip_if` is not asked.
    timeout: float | None = None
    retries: int | None = None
    fail_fast: bool = False
    grace: float = DEFAULT_GRACE
    executor: str = "local"
    executor_options: Sequence[str] = ()
    gpu_memory: str | None = None
    card_memory: str | None = None
    preload: Sequence[str] = ()
    accelerator: str | None = None
    interactive: bool = False
    update_golden: bool = False
    rerun: str | None = None  # With `--only ID` added, this command line reruns one job.

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise TipcError("-j must be 1 or more")
        if self.timeout is not None and not self.timeout > 0:
            raise TipcError("--timeout must be more than 0 seconds")
        if self.retries is not None and self.retries < 0:
            raise TipcError("--retries must be 0 or more")
        if self.out == "":
            raise TipcError("--out is empty; name a folder")
        if "" in self.inputs:
            raise TipcError("--inputs is empty; name files, as in --inputs 'src/**/*.py'")
        for module in self.preload:
            if not all(part.isidentifier() for part in module.split(".")):
                raise TipcError(f"--preload: {module!r} is not the name of a module; repeat the option for several")
        if not self.grace >= 0:
            raise TipcError("--grace must be 0 seconds or more")

    @property
    def gpu_bytes(self) -> int | None:
        return _size("--gpu-memory", self.gpu_memory)

    @property
    def card_bytes(self) -> int | None:
        return _size("--card-memory", self.card_memory)


def _size(option: str, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(str(text))
    except BadValue as error:
        raise TipcError(f"{option}: {error.message}") from None
