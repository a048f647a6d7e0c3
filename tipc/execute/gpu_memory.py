"""Measures a job's use of GPU memory, and finds out-of-memory errors in its log."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from tipc.execute.attempt import Attempt
from tipc.execute.cards import MachineCards
from tipc.execute.executor import Executor

_SECONDS_BETWEEN_SAMPLES = 0.5
_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 20, 100
# A full card may also make cuBLAS or cuDNN fail to start. The last two lines have vLLM's messages.
_CROWDED = re.compile(
    rb"out[ _]?of[ _]?(device )?memory|\bOOM\b|Resource_?Exhausted|ALLOC(ATION)?_FAILED|ErrorMemoryAllocation"
    rb"|fail(ed)? to allocate|CU(BLAS|DNN)_STATUS_NOT_INITIALIZED|busy or unavailable|Error_?Devices?_?Unavailable"
    rb"|less than desired GPU memory|Error in memory profiling|memory for the cache blocks|than the available KV cache"
    rb"|can be stored in KV cache",
    re.IGNORECASE,
)


def says_card_was_crowded(log: str, is_stopped: Callable[[], bool]) -> bool:
    """Says whether the log has an out-of-memory error.

    It reads the whole log, since a launcher may print pages of output after the error.
    """
    text = b""
    with suppress(OSError), open(log, "rb") as file:
        while not is_stopped() and (chunk := file.read(_CHUNK_BYTES)):
            if _CROWDED.search(text := text[-_OVERLAP_BYTES:] + chunk):
                return True
    return False


class MemoryWatch:
    """Records each running job's peak GPU memory, by polling the GPU driver."""

    def __init__(self, machine: MachineCards, executor: Executor) -> None:
        self._machine, self._executor = machine, executor
        self._next_sample = 0.0

    def sample(self, attempts: Iterable[Attempt]) -> None:
        if time.monotonic() < self._next_sample or not (driver := self._machine.driver):
            return
        by_card: dict[str, dict[int, int]] = {}
        for attempt in attempts:
            for name in attempt.cards or () if attempt.launch else ():
                if name not in by_card:
                    by_card[name] = driver.memory_by_process(card) if (card := driver.find(name)) else {}
            if attempt.launch and any(by_card[name] for name in attempt.cards or ()):
                pids = self._executor.process_ids(attempt.launch)
                used = max(sum(by_card[name].get(pid, 0) for pid in pids) for name in attempt.cards or ())
                attempt.peak_gpu_memory = max(used, attempt.peak_gpu_memory or 0) or None
        self._next_sample = time.monotonic() + _SECONDS_BETWEEN_SAMPLES
