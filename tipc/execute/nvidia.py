"""Asks NVIDIA's driver about the cards, through its management library."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")
_IDLE_BYTES = 1 << 30  # A display takes some hundred MB, and an old driver does not say what it reserves.
_NOT_SUPPORTED, _NO_PERMISSION, _FUNCTION_NOT_FOUND = 3, 4, 13  # These are the library's error codes.
_PROHIBITED, _EXCLUSIVE_PROCESS = 2, 3  # These are its compute modes.


class DriverError(Exception):
    pass


class Card(NamedTuple):
    name: str  # This is the card's number, or the UUID of a MIG instance.
    uuid: str | None
    size: int | None  # Programs can have this many bytes.
    handle: Any
    parent: "Card | None" = None  # A MIG instance is a part of this card.

    def is_called(self, name: str) -> bool:
        """Says whether `name` is the card's number or, as CUDA allows, the start of its UUID."""
        return name == self.name or (self.uuid or "").startswith(name)


class NvidiaDriver:
    """Queries NVIDIA's driver. The constructor raises `DriverError` if it cannot connect. Later queries never raise."""

    def __init__(self) -> None:
        import pynvml

        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            self._count: int = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            raise DriverError(f"cannot ask the NVIDIA driver ({error})") from None
        # The count includes cards that are lost, and those that this process may not open.
        errors = {str(number): self._error("nvmlDeviceGetHandleByIndex", number) for number in range(self._count)}
        self._unopened = {name: error for name, error in errors.items() if error is not None}
        self._forbidden = [name for name, error in self._unopened.items() if _code(error) == _NO_PERMISSION]

    def close(self) -> None:
        self._ask(lambda nvml: nvml.nvmlShutdown())

    @cached_property
    def cards(self) -> list[Card]:
        """Lists the machine's cards. A card that MIG has split is replaced by its instances."""
        return [card for number in range(self._count) for card in self._cards_at(number)]

    def version_and_models(self) -> tuple[str, list[str]]:
        models = [self._model(card) for card in self.cards]
        return _text(self._ask(lambda nvml: nvml.nvmlSystemGetDriverVersion())), models

    def find(self, name: str) -> Card | None:
        """Finds a card by its number or UUID. If the card is split with MIG, returns its first part, as CUDA would."""
        return next(iter(self.instances(name) or [card for card in self.cards if card.is_called(name)]), None)

    def instances(self, name: str) -> list[Card]:
        """Lists the MIG instances into which the named card is split, if any."""
        return [card for card in self.cards if card.parent and card.parent.is_called(name)]

    def from_cuda(self, name: str) -> str:
        """Converts CUDA's number for a card into the driver's number for it.

        CUDA skips cards that this process may not open. So if card 0 is off limits, CUDA calls card 1 "0".
        """
        numbers = list(map(str, range(self._count)))
        return dict(zip(numbers, sorted(numbers, key=self._forbidden.__contains__), strict=True)).get(name, name)

    def for_cuda(self, name: str) -> str:
        """Returns what to write in CUDA_VISIBLE_DEVICES to select this card.

        That is usually `name` itself. If CUDA and the driver number the card differently, it is the card's UUID.
        """
        card = self.find(name)
        return card.uuid if card and card.uuid and self.from_cuda(name) != name else name

    def fault(self, card: Card) -> str:
        """Says why no job can run on this card just now, or returns an empty string."""
        if error := self._unopened.get(card.name) or self._error("nvmlDeviceGetMemoryInfo", card.handle):
            return str(error) or "it does not answer"
        if not card.parent and self._is_in_mig_mode(card.handle):
            return "it is in MIG mode, and has no instances"
        return "its compute mode is prohibited" if self._mode(card) == _PROHIBITED else ""

    def is_exclusive(self, card: Card) -> bool:
        return self._mode(card) == _EXCLUSIVE_PROCESS

    def memory_by_process(self, card: Card) -> dict[int, int]:
        processes = self._ask(lambda nvml: nvml.nvmlDeviceGetComputeRunningProcesses(card.handle))
        return {process.pid: process.usedGpuMemory or 0 for process in processes or ()}

    def is_in_use(self, card: Card) -> bool:
        """Says whether the card has a process on it, or over 1 GiB of memory in use.

        Memory counts too because tipc may be in a container, where it cannot see other people's processes.
        """
        used = self._ask(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(card.handle).used)
        return bool(self.memory_by_process(card)) or (used or 0) - self._reserved(card.handle) > _IDLE_BYTES

    def _reserved(self, handle: Any) -> int:
        """Returns how much memory the driver reserves, in bytes. NVML counts this in both total and used memory."""
        return self._ask(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2).reserved) or 0

    def _mode(self, card: Card) -> int | None:
        return self._ask(lambda nvml: nvml.nvmlDeviceGetComputeMode(card.handle))

    def _model(self, card: Card) -> str:
        return _text(self._ask(lambda nvml: nvml.nvmlDeviceGetName(card.handle))) or "card"

    def _cards_at(self, number: int) -> list[Card]:
        if str(number) in self._unopened:
            return [Card(str(number), None, None, None)]
        handle = self._ask(lambda nvml: nvml.nvmlDeviceGetHandleByIndex(number))
        whole = self._card(handle, str(number))
        if not self._is_in_mig_mode(handle):
            return [whole]
        places = range(self._ask(lambda nvml: nvml.nvmlDeviceGetMaxMigDeviceCount(handle)) or 0)
        instances = (self._instance(handle, place) for place in places)
        return [self._card(each, None)._replace(parent=whole) for each in instances if each is not None] or [whole]

    def _is_in_mig_mode(self, handle: Any) -> bool:
        return bool(self._ask(lambda nvml: nvml.nvmlDeviceGetMigMode(handle)[0]))

    def _instance(self, handle: Any, place: int) -> Any:
        return self._ask(lambda nvml: nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, place))

    def _card(self, handle: Any, name: str | None) -> Card:
        uuid = self._ask(lambda nvml: nvml.nvmlDeviceGetUUID(handle))
        total = self._ask(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(handle).total)
        return Card(name or uuid or "", uuid, total and total - self._reserved(handle), handle)

    def _error(self, call: str, argument: Any) -> Exception | None:
        """Calls the named NVML function, and returns the error if it fails. "Not supported" counts as no error."""
        try:
            getattr(self._nvml, call, lambda _: None)(argument)
        except self._nvml.NVMLError as error:
            return None if _code(error) in (_NOT_SUPPORTED, _FUNCTION_NOT_FOUND) else error
        return None

    def _ask(self, question: Callable[[Any], Value]) -> Value | None:
        """Calls `question` with the NVML module. Returns `None` if the card, driver or library cannot answer it."""
        try:
            return question(self._nvml)
        except (self._nvml.NVMLError, AttributeError, TypeError):
            return None


def driver_and_models() -> tuple[str, list[str]]:
    """Returns the driver's version, and each card's model."""
    with suppress(DriverError), closing(NvidiaDriver()) as driver:
        return driver.version_and_models()
    return "", []


def _code(error: Exception) -> int | None:
    return getattr(error, "value", None)


def _text(answer: str | bytes | None) -> str:
    """Decodes an answer from NVML, whose older versions return bytes."""
    return answer.decode() if isinstance(answer, bytes) else answer or ""
