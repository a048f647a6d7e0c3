"""Reads and sets the variables, such as CUDA_VISIBLE_DEVICES, that limit which cards a process can see."""

import os
import re
from collections.abc import Sequence

from tipc.errors import TipcError, suggest
from tipc.model.job import CARDS_VARIABLE

_HIP, _ROCR = "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
# Each runtime obeys the first of its variables that is set.
_VARIABLES = {
    "nvidia": (CARDS_VARIABLE,),
    "amd": (_HIP, CARDS_VARIABLE),
    "npu": ("ASCEND_RT_VISIBLE_DEVICES",),
    "xpu": ("XPU_VISIBLE_DEVICES",),
}
ACCELERATORS = tuple(_VARIABLES)
is_card = re.compile(r"0|[1-9][0-9]*|(GPU|MIG)-[\w/-]+", re.ASCII).fullmatch


class Accelerator:
    def __init__(self, name: str | None) -> None:
        """Works out whose cards this machine has: NVIDIA's, AMD's or another maker's.

        `name` is the value of `--accelerator`. Without it, a variable such as HIP_VISIBLE_DEVICES gives the answer. The
        default is NVIDIA.
        """
        if name is not None and name not in _VARIABLES:
            raise TipcError(f"unknown accelerator {name!r}{suggest(name, _VARIABLES)}")
        signs = {_HIP: "amd", _ROCR: "amd", _VARIABLES["npu"][0]: "npu", _VARIABLES["xpu"][0]: "xpu"}
        # Slurm sets ROCR_VISIBLE_DEVICES beside CUDA's on any node whose type of card it has not been told.
        if os.environ.get(_ROCR) == os.environ.get(CARDS_VARIABLE) and not os.path.exists("/dev/kfd"):
            del signs[_ROCR]
        self.name = name or next((maker for variable, maker in signs.items() if variable in os.environ), "nvidia")
        self._variables = _VARIABLES[self.name]
        # AMD's variables come in two layers. With ROCR's set to 4,5, HIP's card 1 is the machine's card 5.
        self._below = _listed(_ROCR) if self.name == "amd" else None
        self.inherited_variable = next(
            (each for each in (*self._variables, *[_ROCR] * (self._below is not None)) if each in os.environ), None
        )

    def inherited(self) -> tuple[str, ...] | None:
        """Returns the cards in tipc's own CUDA_VISIBLE_DEVICES or its equivalent, or `None` if that is not set."""
        cards = _listed(self.inherited_variable) if self.inherited_variable else None
        if cards is None or self._below is None or self.inherited_variable == _ROCR or cards == self._below:
            return cards
        return tuple(self._below[int(card)] for card in cards if card.isdigit() and int(card) < len(self._below))

    def variables(self, cards: Sequence[str]) -> dict[str, str]:
        """Returns the environment variables that make only these cards visible to a job."""
        if self.name == "npu":  # Ascend's runtime takes the cards only in rising order.
            cards = sorted(cards, key=lambda card: (len(card), card))
        listed = ",".join(cards)
        if self._below is not None:
            return {_ROCR: listed, **dict.fromkeys(self._variables, ",".join(map(str, range(len(cards)))))}
        return dict.fromkeys((CARDS_VARIABLE, *self._variables), listed)


def _listed(variable: str) -> tuple[str, ...] | None:
    if (visible := os.environ.get(variable)) is None:
        return None
    cards = []
    for card in map(str.strip, visible.split(",")):
        if not is_card(card):
            break  # CUDA too stops at the first entry that names no card, such as -1.
        cards.append(card)
    return tuple(dict.fromkeys(cards))
