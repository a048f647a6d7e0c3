"""Gives each forked job fresh random seeds. Libraries seed on import, so all forks would draw the same numbers."""

from __future__ import annotations

import gc
import os
import random
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CHOSEN_BELOW = 1 << 32  # A smaller seed was set on purpose. PyTorch's and Paddle's own have 53 bits or more.
_unseeded: dict[int, random.Random] = {}
_unseeded_in_numpy: list[Any] = []
_seed = random.Random.seed


class _Default:
    """Wraps the default CPU generator of PyTorch or Paddle.

    Their GPU generators need no reseeding, since they are seeded only on first use.
    """

    def __init__(self, generator: Any, seed_bits: int = 64) -> None:
        self._generator, self._seed_bits = generator, seed_bits

    def state(self) -> Any:
        return self._generator.get_state()

    def restore(self, state: Any) -> None:
        self._generator.set_state(state)

    def position(self) -> object:
        """Returns the generator's state as a plain value that `==` can compare."""
        state = self.state()
        if hasattr(state, "tolist"):
            return state.tolist()
        return [word for word in str(state).split() if not word.startswith("0x")]  # Paddle prints an address too.

    def has_chosen_seed(self) -> bool:
        return bool(0 <= self._generator.initial_seed() < _CHOSEN_BELOW)

    def is_unused(self) -> bool:
        state, position = self.state(), self.position()
        self._generator.manual_seed(self._generator.initial_seed())
        is_same = self.position() == position
        self.restore(state)
        return is_same

    def refresh(self) -> None:
        self._generator.manual_seed(int.from_bytes(os.urandom(8), "big") >> (64 - self._seed_bits))


class _Python(_Default):
    def state(self) -> Any:
        return random.getstate()

    def restore(self, state: Any) -> None:
        random.setstate(state)

    def position(self) -> object:
        return random.getstate()

    def has_chosen_seed(self) -> bool:
        return id(self._generator) not in _unseeded

    def refresh(self) -> None:
        random.seed()


class _NumPy(_Default):
    def position(self) -> object:
        _, key, place, *_ = self.state()
        return key.tobytes(), place

    def has_chosen_seed(self) -> bool:
        return not _has_own_seed(getattr(self._generator, "_bit_generator", None))

    def is_unused(self) -> bool:
        bits = self._generator._bit_generator
        state = type(bits)(bits._seed_seq).state["state"]
        return (state["key"].tobytes(), state["pos"]) == self.position()

    def refresh(self) -> None:
        self._generator.seed()


def defaults() -> dict[str, _Default]:
    """Returns the global random generators of `random`, NumPy, PyTorch and Paddle, skipping any not yet imported."""
    found: dict[str, _Default] = {"random": _Python(_shared())}
    if "numpy.random.mtrand" in sys.modules:
        found["numpy"] = _NumPy(sys.modules["numpy.random.mtrand"]._rand)
    if hasattr(sys.modules.get("torch"), "default_generator"):
        found["torch"] = _Default(sys.modules["torch"].default_generator)
    for core in ("paddle.fluid.core", "paddle.base.core"):
        if hasattr(sys.modules.get(core), "default_cpu_generator"):
            found["paddle"] = _Default(sys.modules[core].default_cpu_generator(), seed_bits=53)
    return found


def positions() -> dict[str, object]:
    return {name: generator.position() for name, generator in defaults().items()}


def used_since(before: dict[str, object]) -> dict[str, Any]:
    """Finds the global random generators, such as NumPy's, that an import has used since the snapshot `before`.

    Returns a dict from library name to generator state. The state is `None` unless the import set a fixed seed.
    """
    used = {}
    for name, generator in defaults().items():
        is_chosen = generator.has_chosen_seed()
        if generator.position() != before[name] if name in before else is_chosen or not generator.is_unused():
            used[name] = generator.state() if is_chosen else None
    return used


def start_watching() -> None:
    """Starts noting every `random.Random` that is given no fixed seed, so that each forked job can reseed it."""

    def seed(generator: Any, a: Any = None, *rest: Any, **named: Any) -> None:
        _unseeded.pop(id(generator), None)
        if a is None:
            _unseeded[id(generator)] = generator
        _seed(generator, a, *rest, **named)

    random.Random.seed = seed  # type: ignore[assignment, method-assign]
    random.seed = _shared().seed
    random.seed()


def stop_watching() -> None:
    random.Random.seed = _seed  # type: ignore[method-assign]
    random.seed = _shared().seed
    kind = getattr(sys.modules.get("numpy.random"), "BitGenerator", None)
    if kind:
        _unseeded_in_numpy.extend(
            each for each in gc.get_objects() if kind in type(each).__mro__ and _has_own_seed(each)
        )


def refresh() -> None:
    """Gives a job's process the fresh random seeds that a new process would have drawn."""
    for generator in list(_unseeded.values()):
        _seed(generator)
    for bits in _unseeded_in_numpy:
        fresh = type(bits)()
        bits.state = fresh.state
        bits._seed_seq.__init__(fresh._seed_seq.entropy)  # NumPy's `spawn` derives further seeds from this.
    for default in defaults().values():
        default.refresh()
    if "multiprocessing.process" in sys.modules:
        sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)


def _shared() -> Any:
    return random.random.__self__  # type: ignore[attr-defined]


def _has_own_seed(bits: Any) -> bool:
    entropy = getattr(getattr(bits, "_seed_seq", None), "entropy", None)
    return isinstance(entropy, int) and entropy >= 1 << 64
