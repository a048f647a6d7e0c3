"""Reads legacy configs. Each config was written as the input of a bash script, called its driver.

tipc has built-in readers, called dialects, for well-known drivers. Any other driver is run in a sandbox, and tipc
records the commands that it starts.
"""

import os
from collections.abc import Sequence

from tipc.errors import Fault, MatrixError, TipcError
from tipc.legacy import read_legacy
from tipc.legacy.detect import all_dialects
from tipc.legacy.drivers import Driver, Drivers
from tipc.legacy.edits import Edits
from tipc.loading.options import LoadOptions
from tipc.loading.search import Found
from tipc.matrix.files import read_text
from tipc.matrix.spec import MatrixSpec


class Configs:
    def __init__(self, options: LoadOptions) -> None:
        if options.driver and options.dialect:
            raise TipcError("--driver takes the place of a dialect; leave --dialect out")
        if options.driver is not None and not os.path.isfile(options.driver):
            read_text(options.driver)  # This raises an error that says what is wrong.
        self.recorded: set[str] = set()
        self._options, self._edits, self._drivers = options, Edits(options.edits), Drivers(all_dialects)

    def read_all(self, files: Sequence[Found]) -> list[MatrixSpec | MatrixError]:
        results: dict[Found, MatrixSpec | MatrixError] = {}
        to_record: list[tuple[Found, str, Driver]] = []
        for found in files:
            try:
                text = self._edits.apply(read_text(found.path), found.path)
                driver = self._driver_of(found, text)
                if driver is None or driver.dialect:
                    results[found] = self._by_dialect(text, found.path, driver and driver.dialect)
                else:
                    to_record.append((found, text, driver))
            except MatrixError as error:
                results[found] = error
        if not self._edits.has_failed and (to_record or any(isinstance(each, MatrixSpec) for each in results.values())):
            self._edits.require_all_used()
        if to_record:
            results |= self._record_all(to_record)
        return [results[found] for found in files]

    def _driver_of(self, found: Found, text: str) -> Driver | None:
        options = self._options
        if options.dialect or not options.may_record:
            return None
        if options.driver:
            return self._drivers.given(options.driver, text, found.path)
        return self._drivers.find(text, found.path, options.mode, is_named=not found.folder)

    def _by_dialect(self, text: str, path: str, dialect: str | None = None) -> MatrixSpec:
        options = self._options
        return read_legacy(text, path, options.dialect or dialect, options.cpu, options.prepare, options.overrides)

    def _record_all(self, configs: list[tuple[Found, str, Driver]]) -> dict[Found, MatrixSpec | MatrixError]:
        from tipc.loading.recorded import RecordedConfigs
        from tipc.script.sandbox import NoSandbox

        recorder = RecordedConfigs(self._options)
        results: dict[Found, MatrixSpec | MatrixError] = {}
        outcomes = recorder.read_all([(found.path, text, driver) for found, text, driver in configs])
        for (found, text, driver), outcome in zip(configs, outcomes, strict=True):
            try:
                if isinstance(outcome, NoSandbox):
                    message = f"cannot record this driver, since {outcome}{driver.advice}"
                    results[found] = MatrixError(Fault(driver.path, None, message))
                elif outcome is None:
                    results[found] = self._by_dialect(text, found.path)
                else:
                    results[found] = outcome
                    self.recorded.add(found.path)
            except MatrixError as error:
                results[found] = error
        return results
