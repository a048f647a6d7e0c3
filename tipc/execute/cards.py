"""Finds out which cards of this machine a run may use, and how large they are."""

from collections.abc import Collection, Sequence
from functools import cached_property

from tipc.errors import TipcError
from tipc.execute.accelerators import Accelerator, is_card
from tipc.execute.nvidia import Card, DriverError, NvidiaDriver


class MachineCards:
    def __init__(self, accelerator: Accelerator, card_memory: int | None) -> None:
        self.accelerator, self._card_memory = accelerator, card_memory
        self.notes: list[str] = []  # These say which cards `pool` left out, and why.
        self._has_cuda_numbers = False  # Without a pool, jobs name cards by CUDA's numbers, not the driver's.
        self._why_no_driver = f"tipc cannot ask the driver of {accelerator.name} cards"

    @cached_property
    def driver(self) -> NvidiaDriver | None:
        try:
            return NvidiaDriver() if self.accelerator.name == "nvidia" else None
        except DriverError as error:
            self._why_no_driver = str(error)
            return None

    def close(self) -> None:
        if driver := vars(self).get("driver"):
            driver.close()

    def pool(self, gpus: str | Sequence[int | str] | None) -> tuple[str, ...] | None:
        """Turns the value of `--gpus` into the pool: the cards that the run may hand out to jobs.

        Without `--gpus`, the pool comes from CUDA_VISIBLE_DEVICES. If that is unset too, this returns `None`, and each
        job uses the card numbers written in its step.
        """
        if gpus is None:
            inherited = self._inherited()
            self._has_cuda_numbers = inherited is None
            return inherited and self._working(inherited)
        if isinstance(gpus, str) and gpus in ("all", "free"):
            cards = self._working(self._visible(gpus))
            return cards if gpus == "all" else self._unused(cards)
        cards = tuple(str(card).strip() for card in (gpus.split(",") if isinstance(gpus, str) else gpus))
        if not cards or not all(map(is_card, cards)) or len(set(cards)) < len(cards):
            raise TipcError(f"--gpus: {gpus!r} is not a list of different cards; write 0,1,2,3, all or free")
        return self._working(cards)

    def require(self, names: Collection[str], used_together: Collection[str]) -> None:
        """Raises `TipcError` if a card in `names` is unusable. These are the cards that steps name, as in `gpus = "2"`.

        `used_together` lists the cards that multi-card jobs ask for, as in `gpus = "0,1"`. Such a card is also refused
        if it is split with NVIDIA's MIG.
        """
        for name in names:
            # A job on cards 0 and 1 would get just one MIG instance, and might pass without testing two cards.
            if name in used_together and (card := self.find(name)) and card.parent:
                raise TipcError(f"card {name} is split by MIG, and a job can use only one instance; try --gpus all")
            if fault := self.fault(name):
                raise TipcError(f"card {name} cannot be used ({fault}); choose others with --gpus")

    def has_inherited(self, pool: Collection[str]) -> bool:
        """Says whether the CUDA_VISIBLE_DEVICES that tipc was started with allows all these cards.

        If the variable is unset, every card is allowed. For another vendor's cards, that vendor's variable is read.
        """
        allowed = set(self.accelerator.inherited() or pool)
        if driver := self.driver:
            allowed |= {instance.name for name in self._inherited() or () for instance in driver.instances(name)}
        return allowed >= set(pool)

    def fault(self, name: str) -> str:
        return self.driver.fault(card) if self.driver and (card := self.find(name)) else ""

    def can_be_shared(self, name: str) -> bool:
        return not (self.driver and (card := self.find(name)) and self.driver.is_exclusive(card))

    def find(self, name: str) -> Card | None:
        if not self.driver:
            return None
        return self.driver.find(self.driver.from_cuda(name) if self._has_cuda_numbers else name)

    def sizes(self, names: Collection[str]) -> dict[str, int]:
        """Returns each card's memory in bytes, and leaves out the cards whose size is unknown."""
        sizes = {name: self._card_memory or ((card := self.find(name)) and card.size) for name in names}
        return {name: size for name, size in sizes.items() if isinstance(size, int)}

    def _inherited(self) -> tuple[str, ...] | None:
        cards = self.accelerator.inherited()
        return tuple(map(self.driver.from_cuda, cards)) if cards and self.driver else cards

    def _working(self, names: Sequence[str]) -> tuple[str, ...]:
        """Returns the usable cards among `names`. A card that is split with NVIDIA's MIG is replaced by its parts."""
        if not (driver := self.driver):
            return tuple(names)
        names = [part for name in names for part in [card.name for card in driver.instances(name)] or [name]]
        faults = {name: fault for name in names if (fault := self.fault(name))}
        self.notes += [f"card {name} is left out: {fault}" for name, fault in faults.items()]
        return tuple(driver.for_cuda(name) for name in dict.fromkeys(names) if name not in faults)

    def _visible(self, word: str) -> tuple[str, ...]:
        if (cards := self._inherited()) is None:
            cards = tuple(card.name for card in self._required_driver(word).cards)
        if not cards:
            raise TipcError(
                f"--gpus {word}: no card is visible; see {self.accelerator.inherited_variable or 'nvidia-smi'}"
            )
        return cards

    def _unused(self, names: Sequence[str]) -> tuple[str, ...]:
        driver = self._required_driver("free")
        free = tuple(name for name in names if (card := driver.find(name)) and not driver.is_in_use(card))
        if names and not free:
            raise TipcError(
                "--gpus free: every card is in use; with --gpus all, jobs wait for those that tipc has leased"
            )
        return free

    def _required_driver(self, word: str) -> NvidiaDriver:
        if self.driver is None:
            raise TipcError(f"--gpus {word}: {self._why_no_driver}; or list the cards")
        return self.driver
