"""The cards of this machine: which a run may use, and what is known of them."""

from collections.abc import Collection, Sequence
from functools import cached_property

from tipc.errors import TipcError
from tipc.execute.accelerators import Accelerator, is_card
from tipc.execute.nvidia import Card, Driver, DriverError


class MachineCards:
    def __init__(self, accelerator: Accelerator, card_memory: int | None) -> None:
        self.accelerator, self._card_memory = accelerator, card_memory
        self._why_no_driver = f"tipc cannot ask the driver of {accelerator.name} cards"

    @cached_property
    def driver(self) -> Driver | None:
        try:
            return Driver() if self.accelerator.name == "nvidia" else None
        except DriverError as error:
            self._why_no_driver = str(error)
            return None

    def close(self) -> None:
        if driver := vars(self).get("driver"):
            driver.close()

    def pool(self, gpus: str | Sequence[int | str] | None) -> tuple[str, ...] | None:
        """The cards to lease, or `None` where jobs get the ids that they name."""
        if gpus is None:
            return self.accelerator.inherited()
        if isinstance(gpus, str) and gpus in ("all", "free"):
            return self._visible(gpus) if gpus == "all" else self._unused(self._visible(gpus))
        cards = tuple(str(card).strip() for card in (gpus.split(",") if isinstance(gpus, str) else gpus))
        if not cards or not all(map(is_card, cards)) or len(set(cards)) < len(cards):
            raise TipcError(f"--gpus: {gpus!r} is not a list of different cards; write 0,1,2,3, all or free")
        return cards

    def find(self, name: str) -> Card | None:
        return self.driver.find(name) if self.driver else None

    def sizes(self, names: Collection[str]) -> dict[str, int]:
        """Of those whose size is known."""
        sizes = {name: self._card_memory or ((card := self.find(name)) and card.size) for name in names}
        return {name: size for name, size in sizes.items() if isinstance(size, int)}

    def _visible(self, word: str) -> tuple[str, ...]:
        if (cards := self.accelerator.inherited()) is None:
            cards = tuple(card.name for card in self._required_driver(word).cards)
        if not cards:
            raise TipcError(
                f"--gpus {word}: no card is visible; see {self.accelerator.inherited_variable or 'nvidia-smi'}"
            )
        return cards

    def _unused(self, names: Sequence[str]) -> tuple[str, ...]:
        driver = self._required_driver("free")
        if not (free := tuple(name for name in names if (card := driver.find(name)) and not driver.is_in_use(card))):
            raise TipcError(
                "--gpus free: every card is in use; with --gpus all, jobs wait for those that tipc has leased"
            )
        return free

    def _required_driver(self, word: str) -> Driver:
        if self.driver is None:
            raise TipcError(f"--gpus {word}: {self._why_no_driver}; or list the cards")
        return self.driver
