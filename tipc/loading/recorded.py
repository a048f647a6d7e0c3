"""Turns a legacy config into a matrix by running its bash driver in a sandbox and recording the commands.

Several configs are recorded at once, and the results are cached.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tipc.errors import Fault, MatrixError
from tipc.legacy.dialect import with_prepare
from tipc.legacy.drivers import Driver
from tipc.loading.changes import anchored
from tipc.loading.options import LoadOptions
from tipc.matrix.origin import Origin
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.validate import validate
from tipc.script.cache import Cache
from tipc.script.sandbox import NoSandbox

Entry = dict[str, Any]  # `record_config` makes these.


class RecordedConfigs:
    def __init__(self, options: LoadOptions) -> None:
        self._options, self._cache = options, Cache()
        python = options.overrides.get("python")
        self._python = anchored(python[-1]) if python else None

    def read_all(self, configs: Sequence[tuple[str, str, Driver]]) -> list[MatrixSpec | MatrixError | NoSandbox | None]:
        """Returns a matrix, an error or `None` for each config.

        `None` means that tipc's built-in reader gives the same commands as the driver, so the caller should use that
        reader.
        """
        keys = [(*config, self._options.mode, self._options.gpu_id, self._python) for config in configs]
        entries: list[Entry | MatrixError | NoSandbox | None] = [self._cache.get(key) for key in keys]
        if missing := [index for index, entry in enumerate(entries) if entry is None]:
            # The sandboxed processes do the work, so threads are enough.
            pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16))
            try:
                made = pool.map(lambda index: self._record(keys[index], *configs[index]), missing)
                for index, entry in zip(missing, made, strict=True):
                    entries[index] = entry
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        return [
            self._matrix(entry, path, driver) if isinstance(entry, dict) else entry
            for entry, (path, _, driver) in zip(entries, configs, strict=True)
        ]

    def _record(self, key: object, path: str, text: str, driver: Driver) -> Entry | MatrixError | NoSandbox:
        from tipc.loading.drivers import record_config

        try:
            entry, recordings = record_config(path, text, driver, self._options, self._python)
        except (MatrixError, NoSandbox) as error:
            return error
        if not any(each.lists_files for each in recordings):
            read = {path for each in recordings for path in each.read} | {os.path.abspath(driver.path)}
            tested = {path for each in recordings for path in each.tested}
            self._cache.put(key, entry, read, tested, "\n".join([text, *(each.sources.text for each in recordings)]))
        return entry

    def _matrix(self, entry: Entry, path: str, driver: Driver) -> MatrixSpec | MatrixError | None:
        if entry["table"] is None:
            return None
        if self._options.cpu:
            message = (
                f"--cpu: the jobs are recorded from {driver.path}, and tipc cannot tell which of their words choose "
                "the device; change the config's own lines, as in --edit gpu_list:-1"
            )
            return MatrixError(Fault(path, None, message))
        warnings = [Fault(file, line, message, True, tuple(modes)) for file, line, message, modes in entry["warnings"]]
        refused = {mode: Fault(*fault) for mode, fault in entry["refused"].items()}
        table = with_prepare(entry["table"], path, driver.prepare_script) if self._options.prepare else entry["table"]
        origin = Origin(path, None, warnings, refused, lambda: [f"Recorded from {driver.path}."])
        return validate(table, origin)
