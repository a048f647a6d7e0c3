"""Tells whether two runs mean the same card. Card 0 in one container or Slurm job may be card 3 in another."""

import os
from typing import NamedTuple

from tipc.execute.accelerators import is_card

# Each lists the cards that a process was granted, as the whole machine names them.
_GRANTS = (
    "SLURM_STEP_GPUS",
    "SLURM_JOB_GPUS",
    "NVIDIA_VISIBLE_DEVICES",
    "AMD_VISIBLE_DEVICES",
    "ASCEND_VISIBLE_DEVICES",
)


class Identity(NamedTuple):
    name: str
    uuid: str | None
    granted: frozenset[str]  # This is empty for a run that sees the whole machine.

    def may_be(self, other: "Identity") -> bool:
        if self.uuid and other.uuid:
            return self.uuid == other.uuid
        ours, theirs = self._candidates(), other._candidates()
        can_be_compared = set(map(str.isdigit, ours)) & set(map(str.isdigit, theirs))  # A number is never a UUID.
        if self.granted == other.granted or not can_be_compared:
            return self.name == other.name
        return bool(ours & theirs)

    def _candidates(self) -> frozenset[str]:
        """Returns the names that this card may have outside the container or Slurm job.

        For example, in a container that was given the machine's cards 4 and 5, card 0 could be either 4 or 5.
        """
        return self.granted or frozenset(filter(None, (self.name, self.uuid)))


def granted_cards() -> frozenset[str]:
    grants = (os.environ.get(variable, "").split(",") for variable in _GRANTS)
    return next((frozenset(cards) for cards in grants if all(map(is_card, cards))), frozenset())
