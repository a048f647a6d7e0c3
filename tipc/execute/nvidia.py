"""Asks NVIDIA's driver about the cards, through its management library."""

import re
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")
_IDLE_BYTES = 1 << 30  # an idle card shows some hundred MB as used, by the driver itself


class DriverError(Exception):
    pass


class Card(NamedTuple):
    name: str  # for CUDA_VISIBLE_DEVICES: its number, or the UUID of a MIG instance
    uuid: str | None
    size: int | None  # in bytes
    handle: Any


class Driver:
    """Raises `DriverError` where the library or the driver is missing. Any further question may go unanswered."""

    def __init__(self) -> None:
        try:
            import pynvml
        except ImportError:
            raise DriverError("that needs NVIDIA's library: install tipc's `nvidia` extra") from None
        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            self._count: int = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            raise DriverError(f"cannot ask the NVIDIA driver ({error})") from None

    def close(self) -> None:
        self._ask(lambda nvml: nvml.nvmlShutdown())

    @cached_property
    def cards(self) -> list[Card]:
        """A card that is split by MIG counts as its instances, since a process can use only one of those."""
        return [card for number in range(self._count) for card in self._cards_at(number)]

    def version_and_models(self) -> tuple[str, list[str]]:
        models = [self._model(card) for card in self.cards]
        return _text(self._ask(lambda nvml: nvml.nvmlSystemGetDriverVersion())), models

    def find(self, name: str) -> Card | None:
        """CUDA takes the start of a UUID for the whole."""
        return next((card for card in self.cards if name == card.name or (card.uuid or "").startswith(name)), None)

    def memory_by_process(self, card: Card) -> dict[int, int]:
        processes = self._ask(lambda nvml: nvml.nvmlDeviceGetComputeRunningProcesses(card.handle))
        return {process.pid: process.usedGpuMemory or 0 for process in processes or ()}

    def is_in_use(self, card: Card) -> bool:
        """From inside a container, other processes show only by their memory."""
        used = self._ask(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(card.handle).used)
        return bool(self.memory_by_process(card)) or (used or 0) > _IDLE_BYTES

    def _model(self, card: Card) -> str:
        return _text(self._ask(lambda nvml: nvml.nvmlDeviceGetName(card.handle))) or "card"

    def _cards_at(self, number: int) -> list[Card]:
        handle = self._ask(lambda nvml: nvml.nvmlDeviceGetHandleByIndex(number))
        if not self._ask(lambda nvml: nvml.nvmlDeviceGetMigMode(handle)[0]):
            return [self._card(handle, str(number))]
        places = range(self._ask(lambda nvml: nvml.nvmlDeviceGetMaxMigDeviceCount(handle)) or 0)
        instances = (self._instance(handle, place) for place in places)
        return [self._card(instance, None) for instance in instances if instance is not None]

    def _instance(self, handle: Any, place: int) -> Any:
        return self._ask(lambda nvml: nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, place))

    def _card(self, handle: Any, name: str | None) -> Card:
        uuid = self._ask(lambda nvml: nvml.nvmlDeviceGetUUID(handle))
        return Card(
            name or uuid or "", uuid, self._ask(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(handle).total), handle
        )

    def _ask(self, question: Callable[[Any], Value]) -> Value | None:
        """`None` where this card, this driver or this version of the library cannot say."""
        try:
            return question(self._nvml)
        except (self._nvml.NVMLError, AttributeError):
            return None


def driver_and_models() -> tuple[str, list[str]]:
    """The driver's version, and each card's model. Without the library, the kernel tells them."""
    with suppress(DriverError), closing(Driver()) as driver:
        return driver.version_and_models()
    with suppress(OSError):
        cards = "".join(path.read_text() for path in Path("/proc/driver/nvidia/gpus").glob("*/information"))
        return Path("/sys/module/nvidia/version").read_text().strip(), re.findall(r"Model:\s*(.+)", cards)
    return "", []


def _text(answer: str | bytes | None) -> str:
    """Older versions of the library answer in bytes."""
    return answer.decode() if isinstance(answer, bytes) else answer or ""
