"""Defines the base class of dialects. A dialect translates the configs of one Paddle project into matrices."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from tipc.errors import Fault, MatrixError, NoJobs
from tipc.legacy.config import INFER_MODE, NULL, UNSUPPORTED_MODES, Config
from tipc.legacy.devices import Devices
from tipc.legacy.layout import STANDARD, Layout
from tipc.legacy.words import ALWAYS, Word, Words, only, reference
from tipc.matrix.origin import Origin
from tipc.matrix.overrides import Overrides
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.template import escape
from tipc.matrix.validate import validate
from tipc.model.values import KeyPath

PREPARE_SCRIPT = "test_tipc/prepare.sh"
_COMMENT_WIDTH = 116


class Dialect(Devices, ABC):
    """Translates one Paddle project's configs into matrices. These run the same commands as the project's driver."""

    name: ClassVar[str]
    marks: ClassVar[str]  # These keys, separated by commas, identify this repository's configs.
    driver: ClassVar[str | None] = None  # This is the `fingerprint` of the script that the dialect translates.
    layout: ClassVar[Layout] = STANDARD
    other_modes: ClassVar[Sequence[str]] = (INFER_MODE,)
    logs = "./test_tipc/output/{{ name }}/{{ mode }}"
    status_file = "results_python.log"
    status_line: str | None = None
    ignored_slots = ""  # The driver never passes on the values of these lines.

    def __init__(self, config: Config, cpu: bool, overrides: Overrides) -> None:
        super().__init__(config, cpu, overrides)
        self.model_name = config.value("model_name")
        self.refused = {
            mode: Fault(config.file, None, f"the {mode} mode is not supported without a driver that has it")
            for mode in UNSUPPORTED_MODES
        }
        interpreter = config.value("python")
        self.vars["python"] = escape(interpreter)
        self.python = [Word(reference("python", [interpreter]), ALWAYS, ("python", "model_name"))]
        self.log_dir = self.var("logs", self.logs)

    @abstractmethod
    def add_steps(self) -> None: ...

    def matrix(self, prepare: bool) -> MatrixSpec:
        config = self.config
        for slot in ("model_name", "python", "gpu_list"):
            if not config.is_set(slot) and (slot != "gpu_list" or config.key(slot) == "gpu_list"):
                config.error(slot, f"{slot} needs a value")
        for slot in self.ignored_slots.split():
            if config.is_set(slot) and config.key(slot) != NULL:
                config.warn(slot, f"the driver never passes `{config.key(slot)}` on, so its value has no effect")
        self.add_steps()
        faults = sorted(config.faults, key=lambda fault: fault.line or 0)
        if not all(fault.warning for fault in faults):
            raise MatrixError(*faults)
        table = {
            "name": self.model_name,
            "modes": [*self.training_modes, *self.other_modes],
            "serial": self.serial,
            "lock": "{{ name }}",  # Configs of one model share its output folder.
            "status_log": f"{self.log_dir}/{self.status_file}",
            "status_line": self.status_line,
            "vars": self.vars,
            "axes": {name: values for name, values in self.axes.items() if self._is_looped_over(name)},
            "steps": self.steps,
        }
        origin = Origin(config.file, self._line_of, faults, self.refused, self._leftovers)
        if not self.steps:
            raise NoJobs(Fault(config.file, config.number("norm_train"), "no jobs: its commands are all null"))
        table = {key: value for key, value in table.items() if value}
        return validate(with_prepare(table, config.file) if prepare else table, origin)

    def refuse(self, modes: Sequence[str], slot: str, message: str) -> None:
        """Records an error that is raised only if one of these modes is chosen. The other modes stay usable."""
        self.refused |= dict.fromkeys(modes, Fault(self.config.file, self.config.number(slot), message))

    def _is_looped_over(self, axis: str) -> bool:
        return any(axis in step.get("over", ()) for step in self.steps.values())

    def _line_of(self, path: KeyPath) -> int | None:
        name = str(path[1]) if len(path) > 1 else ""
        return self.config.number("gpu_list" if name in ("gpu", "device") else name)

    def _leftovers(self) -> list[str]:
        lines = [f"Not held in full above, from the {self.name} config:"]
        for text in (texts := self.config.leftovers()):
            if len(lines[-1]) + len(text) < _COMMENT_WIDTH:
                lines[-1] += f"  {text}"
            else:
                lines.append(text)
        return lines if texts else []

    def per_mode_flag(self, slot: str) -> Words:
        return self.mode_flag(slot, self.config.per_mode(slot, self.training_modes))

    def mode_flag(self, slot: str, values: dict[str, str]) -> Words:
        if self.config.key(slot) == NULL:
            return []
        text, has_value = self.per_mode(slot, values, self.training_modes)
        return only(has_value, self.forced_flag(slot, text))


def with_prepare(table: dict[str, Any], file: str, script: str = PREPARE_SCRIPT) -> dict[str, Any]:
    """Adds a first step that runs Paddle's `prepare.sh`, and a lock so that configs run one at a time.

    The lock is needed because that script replaces data that all configs share.
    """
    roots = {name: step for name, step in table["steps"].items() if not step.get("needs")}
    run = f"bash {escape(shlex.join([script, file]))} {{{{ mode }}}}"
    modes = dict.fromkeys(mode for step in roots.values() for mode in step.get("modes", table.get("modes", ())))
    first = {"over": [], "run": run} | ({"modes": list(modes)} if modes else {})
    name = "prepare_sh" if "prepare" in table["steps"] else "prepare"
    steps = {name: first, **table["steps"], **{each: {**step, "needs": [name]} for each, step in roots.items()}}
    return {**table, "lock": PREPARE_SCRIPT, "steps": steps}
