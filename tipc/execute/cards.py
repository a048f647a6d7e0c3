"""Which cards this run may use."""

import os
from collections.abc import Sequence

from tipc.errors import TipcError
from tipc.execute.accelerators import Accelerator, is_card
from tipc.model.job import CARDS_VARIABLE


def find_pool(gpus: str | Sequence[int | str] | None, accelerator: Accelerator) -> tuple[str, ...] | None:
    """The cards to lease, or `None` where jobs get the ids that they name."""
    if gpus is None:
        return accelerator.inherited()
    if gpus == "all":
        pool = accelerator.inherited()
        if not (pool := _installed_cards() if pool is None else pool):
            raise TipcError(f"--gpus all: no card is visible ({CARDS_VARIABLE}={os.environ.get(CARDS_VARIABLE)})")
        return pool
    cards = tuple(str(card).strip() for card in (gpus.split(",") if isinstance(gpus, str) else gpus))
    if not cards or not all(map(is_card, cards)) or len(set(cards)) < len(cards):
        raise TipcError(f"--gpus: {gpus!r} is not a list of different cards; write 0,1,2,3 or all")
    return cards


def _installed_cards() -> tuple[str, ...]:
    try:
        import pynvml
    except ImportError:
        raise TipcError("--gpus all needs NVIDIA's library: install tipc's `nvidia` extra, or list the cards") from None
    try:
        pynvml.nvmlInit()
        try:
            return tuple(map(str, range(pynvml.nvmlDeviceGetCount())))
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise TipcError(f"--gpus all: cannot ask the NVIDIA driver ({error}); list the cards instead") from None
