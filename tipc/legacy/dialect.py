"""What all the drivers share: the model, the interpreter, the GPU lists and the launcher."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from tipc.errors import Fault, MatrixError, NoJobs, count
from tipc.legacy.config import INFER_MODE, NULL, TRAINING_MODES, UNSUPPORTED_MODES, Config, is_null
from tipc.legacy.draft import Draft
from tipc.legacy.layout import STANDARD, Layout
from tipc.legacy.words import ALWAYS, NEVER, Condition, Sweep, Word, Words, only, reference, typed
from tipc.matrix.gpus import parse_gpus
from tipc.matrix.model import Matrix, from_table
from tipc.matrix.origin import Origin
from tipc.matrix.overrides import Overrides
from tipc.matrix.template import escape
from tipc.matrix.values import BadValue, KeyPath

NO_CARD = "-1"
PREPARE_SCRIPT = "test_tipc/prepare.sh"


class Dialect(Draft, ABC):
    """Translates one repository's configs into a `Matrix` that starts what its driver would."""

    name: ClassVar[str]
    marks: ClassVar[str]  # keys, separated by commas, that set this repository's configs apart
    layout: ClassVar[Layout] = STANDARD
    training_modes: ClassVar[Sequence[str]] = TRAINING_MODES
    other_modes: ClassVar[Sequence[str]] = (INFER_MODE,)
    logs = "./test_tipc/output/{{ name }}/{{ mode }}"
    status_file = "results_python.log"
    status_line: str | None = None
    launcher = "-m paddle.distributed.launch"
    cards_flag = "--gpus"
    ignored_slots = ""  # lines whose value the driver never passes on

    def __init__(self, config: Config, cpu: bool, overrides: Overrides) -> None:
        super().__init__(config, cpu, overrides)
        self.model_name = config.value("model_name")
        self.serial = False
        self.refused = {
            mode: Fault(config.file, None, f"the {mode} mode is not supported; use the bash driver for it")
            for mode in UNSUPPORTED_MODES
        }
        interpreter = config.value("python")
        self.vars["python"] = escape(interpreter)
        self.python = [Word(reference("python", [interpreter]), ALWAYS, ("python", "model_name"))]
        self.log_dir = self.var("logs", self.logs)

    @abstractmethod
    def add_steps(self) -> None: ...

    def matrix(self, prepare: bool) -> Matrix:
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
        if prepare:
            self._add_prepare()
        table = {
            "name": self.model_name,
            "modes": [*self.training_modes, *self.other_modes],
            "serial": self.serial,
            # Configs of one model share its output folder, and prepare.sh replaces data that all configs share.
            "lock": PREPARE_SCRIPT if prepare else "{{ name }}",
            "status_log": f"{self.log_dir}/{self.status_file}",
            "status_line": self.status_line,
            "vars": self.vars,
            "axes": {name: values for name, values in self.axes.items() if self._is_looped_over(name)},
            "steps": self.steps,
        }
        origin = Origin(config.file, self._line_of, faults, self.refused, self._leftovers)
        if not self.steps:
            raise NoJobs(Fault(config.file, config.number("norm_train"), "no jobs: its commands are all null"))
        return from_table({key: value for key, value in table.items() if value}, origin, trusted=True)

    def refuse(self, modes: Sequence[str], slot: str, message: str) -> None:
        """An error that leaves the other modes usable."""
        self.refused |= dict.fromkeys(modes, Fault(self.config.file, self.config.number(slot), message))

    def _is_looped_over(self, axis: str) -> bool:
        return any(axis in step.get("over", ()) for step in self.steps.values())

    def _line_of(self, path: KeyPath) -> int | None:
        name = str(path[1]) if len(path) > 1 else ""
        return self.config.number("gpu_list" if name in ("gpu", "device") else name)

    def _leftovers(self) -> list[str]:
        lines = self.config.leftovers()
        return [f"Lines of the {self.name} config that the above does not hold in full:", *lines] if lines else []

    def _add_prepare(self) -> None:
        roots = [step for step in self.steps.values() if "needs" not in step]
        for step in roots:
            step["needs"] = ["prepare"]
        if roots:
            modes = dict.fromkeys(mode for step in roots for mode in step.get("modes", self.training_modes))
            run = f"bash {PREPARE_SCRIPT} {escape(shlex.quote(self.config.file))} {{{{ mode }}}}"
            self.steps = {"prepare": {"modes": list(modes), "over": [], "run": run}, **self.steps}

    # GPU lists

    def use_gpu_values(self, gpu_lists: list[str]) -> list[str]:
        """The value of the `use_gpu` flag for each GPU list."""
        values = self.config.values("use_gpu")
        paired, extra = values[: len(gpu_lists)], values[len(gpu_lists) :]
        given = f"{count(len(gpu_lists), 'GPU list')} but {count(len(values), 'value')} here"
        if self.config.key("use_gpu") != NULL and self.config.is_set("use_gpu") and gpu_lists:
            if len(values) < len(gpu_lists):
                message = f"{given}, so the driver leaves this flag out for the list {gpu_lists[-1]}"
                self.config.warn("use_gpu", message, self.training_modes)
            elif set(extra) - set(paired):
                self.config.warn("use_gpu", f"{given}, so the driver ignores `{extra[-1]}`", self.training_modes)
                self.config.partly_used.add("use_gpu")
        return paired + [NULL] * (len(gpu_lists) - len(paired))

    @cached_property
    def _devices(self) -> list[tuple[str, str]]:
        """Each GPU list with its `use_gpu`."""
        gpu_lists = []
        for text in self.config.values("gpu_list"):
            try:
                if "xx.xx" in ",".join(parse_gpus(text).hosts):
                    self.config.warn(
                        "gpu_list", "the addresses are placeholders; put in your machines'", TRAINING_MODES
                    )
                gpu_lists.append("".join(text.split()))
            except BadValue as error:
                self.config.error("gpu_list", error.message)
        use_gpu = self.use_gpu_values(gpu_lists) if self.config.key("use_gpu") != NULL else [NULL] * len(gpu_lists)
        for value in use_gpu:
            self.check_spelling("use_gpu", value)
        if self.cpu:
            return [(NO_CARD, on_cpu(next((value for value in use_gpu if value != NULL), NULL)))]
        if self.overrides.get("gpu") and set(use_gpu) == {NULL}:
            return [(text, NULL) for text in dict.fromkeys(self.overrides["gpu"]) if self._is_gpu_list(text)]
        if len(devices := list(dict.fromkeys(zip(gpu_lists, use_gpu, strict=True)))) < len(gpu_lists):
            self.config.warn("gpu_list", "a GPU list is repeated; tipc runs it once")
        return devices

    def _is_gpu_list(self, text: str) -> bool:
        try:
            parse_gpus(text)
        except BadValue as error:
            self.config.error("gpu_list", f"--set gpu: {error.message}")
        return not self.config.has_error("gpu_list")

    @cached_property
    def gpu(self) -> Sweep:
        sweep = Sweep("gpu", list(dict.fromkeys(gpus for gpus, _ in self._devices)), as_text=True)
        sweep.text = "{{ gpu }}"
        self.serial |= len(sweep.values) < len(self._devices)  # two rows with one GPU list share a folder
        if any(use_gpu != NULL for _, use_gpu in self._devices):
            self.axes["device"] = [{"gpu": gpus, "use_gpu": typed(use_gpu)} for gpus, use_gpu in self._devices]
        return sweep

    @cached_property
    def use_gpu(self) -> Words:
        return self.swept_flag("use_gpu", Sweep("use_gpu", list(dict.fromkeys(value for _, value in self._devices))))

    @cached_property
    def many_machines(self) -> Condition:
        return self.gpu.where(lambda gpus: bool(parse_gpus(gpus).hosts))

    @cached_property
    def launched(self) -> Condition:
        """Training goes through Paddle's launcher."""
        several = self.gpu.where(lambda gpus: len(parse_gpus(gpus).cards) > 1 or bool(parse_gpus(gpus).hosts))
        if several in (ALWAYS, NEVER) or self.many_machines != NEVER:
            return several
        return Condition("job.gpu_count > 1", "job.gpu_count <= 1")

    def launch(self) -> Words:
        ips = self.pick("ips", self.gpu, lambda gpus: ",".join(parse_gpus(gpus).hosts))
        words = [Word(self.launcher), *only(self.many_machines, f"--ips={ips}")]
        return only(self.launched, [*words, Word(f"{self.cards_flag}={{{{ job.gpus }}}}")])

    def launch_keys(self, env: dict[str, str]) -> dict[str, Any]:
        """The keys that a training step needs so that launches do not disturb each other."""
        self.config.used.add("gpu_list")
        # All machines must agree on the ports, so such jobs keep Paddle's fixed ones and take turns.
        port_lock = self.pick("port_lock", self.gpu, lambda gpus: "paddle-port-6070" if parse_gpus(gpus).hosts else "")
        own_logs = {} if self.launched == NEVER else {"PADDLE_LOG_DIR": "{{ job.dir }}/launcher"}
        return {"gpus": "{{ gpu }}", "env": env | own_logs, "lock": port_lock}

    def per_mode_flag(self, slot: str) -> Words:
        return self.mode_flag(slot, self.config.per_mode(slot, self.training_modes))

    def mode_flag(self, slot: str, values: dict[str, str]) -> Words:
        if self.config.key(slot) == NULL:
            return []
        text, has_value = self.per_mode(slot, values, self.training_modes)
        return only(has_value, self.forced_flag(slot, text))


def on_cpu(value: str) -> str:
    """What a `use_gpu` or `device` value says for the CPU."""
    if is_null(value):
        return value
    return "False" if value.lower() in ("true", "false") else "cpu"
