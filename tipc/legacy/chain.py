"""Translates a config's inference settings into steps, for both newly trained and pretrained models."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple

from tipc.errors import suggest
from tipc.legacy.config import INFER_MODE, NULL, is_null
from tipc.legacy.devices import NO_CARD, on_cpu
from tipc.legacy.training import Training
from tipc.legacy.words import ALWAYS, NEVER, Condition, Sweep, Word, Words, only, to_command
from tipc.matrix.template import escape
from tipc.shell.quoting import is_plain

_SIDES = {"True": "gpu", "gpu": "gpu", "False": "cpu", "cpu": "cpu"}


class Target(NamedTuple):
    """Describes an exported model to run inference on."""

    folder: str
    images: Words
    quantised: Condition
    unquantised: Condition  # This is not `~quantised`, since the drivers take a typo as neither True nor False.
    gpu_label: str  # This goes into the names of logs.


class Pretrained(NamedTuple):
    """Describes an already trained model, which the `whole_infer` mode runs inference on."""

    name: str
    script: str  # This is its export command, or "".
    weights: str
    export_dir: str
    folder: str  # The exported model lies here.
    quantised: str


class Chain(Training):
    """Is the base class for dialects whose driver trains, exports and then infers, as most do.

    Unless a subclass overrides something, it follows PaddleOCR's driver.
    """

    cpu_loops = "mkldnn threads infer_batch_size precision"
    gpu_loops = "trt precision infer_batch_size"
    cpu_order = "infer_gpu mkldnn threads model_dir infer_batch_size images benchmark precision infer_extra"
    gpu_order = "infer_gpu trt precision model_dir infer_batch_size images benchmark infer_extra"
    cpu_log = "cpu_gpus_{gpu}_usemkldnn_{mkldnn}_threads_{threads}_precision_{precision}_batchsize_{infer_batch_size}"
    gpu_log = "gpu_gpus_{gpu}_usetrt_{trt}_precision_{precision}_batchsize_{infer_batch_size}"
    forces_mkldnn = True  # The driver passes the MKL-DNN flag even if it is null.
    inference_cwd: str | None = None
    pretrained_order = "weights export_dir"
    pretrained_log: str | None = "{logs}_export_{index}.log"
    pretrained_gpu_label = "0"

    def add_steps(self) -> None:
        trains, pretrained = self.add_training(), self._pretrained_target()
        if trains:
            quantised = self.trains_with("pact_train")
            target = Target(self.exported_folder(), self.train_images(), quantised, ~quantised, self.cards)
            if pretrained and self.script("inference"):
                target, pretrained = self._share_vars(target, pretrained)
            card = self.card
            if NO_CARD in self.gpu.values and not self.cpu:  # GPU inference needs a card even after CPU training.
                card = self.var("infer_card", {"by": "gpu", NO_CARD: self._gpu_id(), "default": card})
            self._add_inference("infer", target, card, needs=["export"], env=self.environment())
        if pretrained:
            self._add_whole_infer(pretrained)

    def _share_vars(self, trained: Target, pretrained: Target) -> tuple[Target, Target]:
        """Lets one inference command serve both newly trained and pretrained models, to keep converted files short.

        For example, their two model folders become one var, `{{ model_dir }}`, whose value depends on the mode.
        """

        def by_mode(name: str, one: str, other: str) -> tuple[str, str]:
            if (
                one == other
                or is_null(one)
                or is_null(other)
                or not is_plain(re.sub(r"\{\{ [\w.]+ \}\}", "", f"x{one}{other}"))
            ):
                return one, other
            text = self.var(name, {"by": "mode", INFER_MODE: other, "default": one})
            return text, text

        folders = by_mode("model_dir", trained.folder, pretrained.folder)
        labels = trained.gpu_label, pretrained.gpu_label
        if "{gpu}" in self.cpu_log + self.gpu_log:
            labels = by_mode("log_gpus", *labels)
        images = trained.images, pretrained.images
        if all(images):
            key = f"{escape(self.config.key('images'))}="
            values = by_mode("images", *(words[0].text.removeprefix(key) for words in images))
            images = [images[0][0]._replace(text=key + values[0])], [images[1][0]._replace(text=key + values[1])]
        return (
            trained._replace(folder=folders[0], images=images[0], gpu_label=labels[0]),
            pretrained._replace(folder=folders[1], images=images[1], gpu_label=labels[1]),
        )

    # Inference

    def exported_folder(self) -> str:
        subfolder = self.config.value("inference_dir")
        self.config.used.add("inference_dir")
        return self.out if subfolder == NULL else f"{self.out}/{escape(subfolder)}"

    def train_images(self) -> Words:
        """Returns the flag, such as `--image_dir=...`, that gives the input for inference after training."""
        words = self.flag("images", escape(self.config.value("train_images")))
        return [word._replace(slots=("train_images",)) for word in words]

    def cpu_skips(self, target: Target) -> list[Condition]:
        """Returns conditions for the CPU inference jobs that the bash driver skips, such as fp16 without MKL-DNN."""
        no_mkldnn, precision = self.sweep("mkldnn").is_("False"), self.sweep("precision")
        return [
            no_mkldnn & target.quantised,
            no_mkldnn & precision.is_("fp16"),
            target.quantised & ~precision.is_("int8"),
        ]

    def gpu_skips(self, target: Target) -> list[Condition]:
        no_trt, precision = self.sweep("trt").is_("False"), self.sweep("precision")
        return [
            target.unquantised & precision.holds("int8"),
            no_trt & precision.holds("fp16", "int8"),
            target.quantised & no_trt,
            target.quantised & precision.holds("int8"),
        ]

    def inference_words(self, target: Target, side: str) -> dict[str, Words]:
        words = {slot: self.swept_flag(slot) for slot in self._loops(side)}
        if "mkldnn" in words and self.forces_mkldnn:
            words["mkldnn"] = self.forced_flag("mkldnn", self.sweep("mkldnn").text)
        return words | {"model_dir": self.flag("model_dir", target.folder), "images": target.images}

    def inference_keys(self, side: str) -> dict[str, Any]:
        return {"cwd": self.inference_cwd}

    def _loops(self, side: str) -> list[str]:
        return (self.cpu_loops if side == "cpu" else self.gpu_loops).split()

    def _device_values(self) -> dict[str, str]:
        """Returns how the config spells each inference device, as in `{"gpu": "True", "cpu": "False"}`."""
        sides: dict[str, str] = {}
        for value in self.listed("infer_gpu", ""):
            if value in _SIDES:
                value = on_cpu(value) if self.cpu else value
                sides.setdefault(_SIDES[value], value)
            elif value != NULL:
                self.config.warn("infer_gpu", f"the driver runs no inference for `{value}`{suggest(value, _SIDES)}")
                self.config.partly_used.add("infer_gpu")
        return sides

    def _add_inference(self, prefix: str, target: Target, card: str, **keys: Any) -> None:
        script = self.script_words("inference")
        for side, value in self._device_values().items() if script else ():
            loops = [self.sweep(slot) for slot in self._loops(side)]
            wanted = ALWAYS
            for skip in self.cpu_skips(target) if side == "cpu" else self.gpu_skips(target):
                wanted &= ~skip
            if wanted == NEVER and all(sweep.values for sweep in loops):
                modes = self.training_modes if prefix == "infer" else [INFER_MODE]
                which = "after training" if prefix == "infer" else f"in {INFER_MODE}"
                message = f"no {side.upper()} inference runs {which}: the driver skips every mix of these settings"
                self.config.warn("precision", message, modes)
            if wanted == NEVER or not all(sweep.values for sweep in loops):
                self.config.partly_used.add("infer_gpu")
                continue
            given = self.inference_words(target, side) | {"infer_gpu": self.forced_flag("infer_gpu", value)}
            order, log = (self.cpu_order, self.cpu_log) if side == "cpu" else (self.gpu_order, self.gpu_log)
            for sweep in loops:
                if len(sweep.values) > 1 and (sweep.name not in order.split() or self.config.key(sweep.name) == NULL):
                    message = (
                        f"the driver repeats {side.upper()} inference for each value here, and passes none of them on"
                    )
                    self.config.warn(sweep.name, message)
            log = log.format(gpu=target.gpu_label, use_gpu=value, **{sweep.name: sweep.text for sweep in loops})
            self.add_step(
                f"{prefix}_{side}",
                [*self.python, *script, *self.words(order, given)],
                loops,
                when=wanted,
                gpus=NO_CARD if side == "cpu" else card,
                log=f"{self.log_dir}/python_infer_{log}.log",
                **self.inference_keys(side),
                **keys,
            )

    # The whole_infer mode

    def export_dir_for(self, model: str) -> str:
        """Returns the folder to export a pretrained model to, given its path on the `infer_model` line."""
        return posixpath.dirname(model.rstrip("/")) or "."

    def quantised_flags(self) -> Iterator[str]:
        return chain(self.config.values("infer_quant"), repeat(""))

    def pretrained_models(self) -> list[Pretrained]:
        scripts = chain(self.config.values("infer_export"), repeat(NULL))
        models = []
        for name, script, quantised in zip(
            self.config.values("infer_model"), scripts, self.quantised_flags(), strict=False
        ):
            folder = name if is_null(script) else self.export_dir_for(name)
            models.append(Pretrained(name, "" if is_null(script) else script, name, folder, folder, quantised))
        if any(model.script for model in models):
            self.config.used.add("infer_export")
        return models

    def pretrained_words(self, weights: str, export_dir: str) -> dict[str, Words]:
        return {
            "weights": self.flag("export_weights", weights),
            "export_dir": self.flag("export_dir", export_dir),
            "use_cpu": self.flag("use_gpu", on_cpu(self.config.value("use_gpu").split(" ")[0])) if self.cpu else [],
        }

    def _gpu_id(self) -> str:
        return NO_CARD if self.cpu else self.var("gpu_id", "0")

    @cached_property
    def _pretrained(self) -> tuple[list[Pretrained], dict[str, Pretrained], Sweep]:
        listed = self.pretrained_models()
        models = {model.name: model for model in listed}
        return listed, models, Sweep("model", list(models), as_text=True, inline=len(models) == 1)

    def _pretrained_target(self) -> Target | None:
        for value in self.config.values("infer_quant"):
            self.check_spelling("infer_quant", value)
        _, models, sweep = self._pretrained
        if not models:
            return None
        return Target(
            self.pick("pretrained_dir", sweep, lambda name: models[name].folder),
            self.flag("images"),
            sweep.where(lambda name: models[name].quantised == "True"),
            sweep.where(lambda name: models[name].quantised == "False"),
            self.pretrained_gpu_label,
        )

    def _add_whole_infer(self, target: Target) -> None:
        listed, models, sweep = self._pretrained
        if len(models) < len(listed):
            self.refuse([INFER_MODE], "infer_model", "a model is listed twice; remove one")
        folders = [model.folder for model in listed]
        self.serial |= len(set(folders)) < len(folders)  # An export could replace a model that a job is reading.
        root: dict[str, Any] = {"modes": [INFER_MODE]}
        exports = sweep.where(lambda name: bool(models[name].script))
        if exports != NEVER or sweep.is_axis:
            script = self.pick("pretrained_script", sweep, lambda name: models[name].script)
            weights = self.pick("pretrained_weights", sweep, lambda name: models[name].weights)
            export_dir = self.pick("pretrained_export_dir", sweep, lambda name: models[name].export_dir)
            index = self.pick("pretrained_index", sweep, lambda name: str(sweep.values.index(name)))
            words = self.words(self.pretrained_order, self.pretrained_words(weights, export_dir))
            # A model that needs no export still gets a job, which is skipped, since its inference follows that.
            skip = to_command(only(~exports, "true") + only(exports, "false")) if exports != ALWAYS else None
            command = only(exports, [*self.python, Word(script), *words]) + only(~exports, "true")
            log = self.pretrained_log and self.pretrained_log.format(logs=self.log_dir, index=index)
            self.add_step("export_pretrained", command, [sweep], gpus=self._gpu_id(), log=log, skip_if=skip, **root)
            root = {"needs": ["export_pretrained"]}
        steps_before = len(self.steps)
        self._add_inference("infer_pretrained", target, self._gpu_id(), **root)
        if len(self.steps) > steps_before and listed[0].name == listed[0].folder:
            self.config.used.add("infer_model")
