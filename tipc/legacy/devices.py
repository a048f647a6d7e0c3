"""Translates a config's `gpu_list` and `use_gpu` lines, and adds Paddle's launcher for training on several GPUs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from tipc.errors import count
from tipc.legacy.config import NULL, TRAINING_MODES, is_null
from tipc.legacy.draft import Draft
from tipc.legacy.words import ALWAYS, NEVER, Condition, Sweep, Word, Words, only
from tipc.matrix.gpus import parse_gpus
from tipc.model.values import BadValue
from tipc.script.scalars import typed

NO_CARD = "-1"


class Devices(Draft):
    training_modes: ClassVar[Sequence[str]] = TRAINING_MODES
    launcher = "-m paddle.distributed.launch"
    cards_flag = "--gpus"

    def use_gpu_values(self, gpu_lists: list[str]) -> list[str]:
        """Returns the config's `use_gpu` value for each entry of `gpu_list`, such as `["True", "False"]` for `0|-1`."""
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
        """Pairs each entry of `gpu_list` with its `use_gpu` value, as in `[("0,1", "True"), ("-1", "False")]`."""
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
        self.serial |= len(sweep.values) < len(self._devices)  # Jobs with the same GPU list share a folder.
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
        """Gives the condition that is true for the jobs that train through Paddle's launcher."""
        several = self.gpu.where(lambda gpus: len(parse_gpus(gpus).cards) > 1 or bool(parse_gpus(gpus).hosts))
        if several in (ALWAYS, NEVER) or self.many_machines != NEVER:
            return several
        return Condition("job.gpu_count > 1", "job.gpu_count <= 1")

    def launch(self) -> Words:
        ips = self.pick("ips", self.gpu, lambda gpus: ",".join(parse_gpus(gpus).hosts))
        words = [Word(self.launcher), *only(self.many_machines, f"--ips={ips}")]
        return only(self.launched, [*words, Word(f"{self.cards_flag}={{{{ job.gpus }}}}")])

    def launch_keys(self, env: dict[str, str]) -> dict[str, Any]:
        """Returns the `gpus`, `env` and `lock` keys of a training step.

        They keep parallel jobs from sharing the ports or the log folder of Paddle's launcher.
        """
        self.config.used.add("gpu_list")
        # All machines must agree on the ports, so such jobs keep Paddle's fixed ones and run one at a time.
        port_lock = self.pick("port_lock", self.gpu, lambda gpus: "paddle-port-6070" if parse_gpus(gpus).hosts else "")
        own_logs = {} if self.launched == NEVER else {"PADDLE_LOG_DIR": "{{ job.dir }}/logs"}
        return {"gpus": "{{ gpu }}", "env": env | own_logs, "lock": port_lock}


def on_cpu(value: str) -> str:
    """Turns a device flag's value into the one for the CPU: `True` becomes `False`, and `gpu` becomes `cpu`.

    `null` stays `null`.
    """
    if is_null(value):
        return value
    return "False" if value.lower() in ("true", "false") else "cpu"
