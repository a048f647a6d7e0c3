"""Translates PaddleDetection's driver.

That driver limits training to five minutes, saves each model in a subfolder and can export to ONNX. For DINO models, it
first installs custom operators.
"""

from functools import cached_property
from itertools import product
from typing import Any, ClassVar

from tipc.errors import suggest
from tipc.legacy.chain import Chain, Pretrained, Target
from tipc.legacy.config import INFER_MODE, NULL
from tipc.legacy.devices import NO_CARD
from tipc.legacy.layout import STANDARD, label, separator
from tipc.legacy.training import EXPORT
from tipc.legacy.words import Condition, Word, Words, only
from tipc.matrix.template import escape

_FILENAME = [Word("filename={{ name }}")]
_EXPORTS = ("norm", "pact", "fpgm", "distill")


class PaddleDetection(Chain):
    name = "paddledetection"
    driver = "c04b46d2d9dc8492"
    marks = (
        "TrainReader.batch_size, pretrain_weights, trained_model_name, weights, kl_quant_export, infer_mode, "
        "--run_mode, --run_benchmark"
    )
    layout = STANDARD.changed(
        inference_dir=label("kl_quant_export"), infer_model=separator(), infer_export=label("infer_mode")
    )
    ignored_slots = "trt save_log"
    trainer_slots: ClassVar = {
        "norm_train": ("norm_train", "norm_export"),
        **{slot: Chain.trainer_slots[slot] for slot in ("pact_train", "fpgm_train", "distill_train")},
        "trainer1": ("trainer1", "export1"),
        "trainer2": ("trainer2", "export2"),
        "to_static": ("norm_train", "norm_export"),
    }
    unknown_trainer = None
    train_order = "opening use_gpu save epochs pretrain batch_size filename amp_options to_static train_extra"
    export_order = "weights filename use_cpu export_dir"
    amp_options: ClassVar = {"amp": "amp_level=O1 --amp", "fp16": "amp_level=O2 --amp"}
    swaps_on_many_machines = False
    train_log = "{stem}.log"
    train_timeout = 300
    cpu_loops = "mkldnn threads infer_batch_size"
    gpu_loops = "precision infer_batch_size"
    cpu_order = "infer_gpu mkldnn threads model_dir infer_batch_size images benchmark infer_extra"
    gpu_order = "infer_gpu precision model_dir infer_batch_size images benchmark infer_extra"
    cpu_log = "cpu_gpus_{gpu}_usemkldnn_{mkldnn}_threads_{threads}_mode_paddle_batchsize_{infer_batch_size}"
    gpu_log = "gpu_gpus_{gpu}_mode_{precision}_batchsize_{infer_batch_size}"
    pretrained_order = export_order
    pretrained_log = None

    def use_gpu_values(self, gpu_lists: list[str]) -> list[str]:
        return ["False" if gpus == NO_CARD else self.config.value("use_gpu") or NULL for gpus in gpu_lists]

    @cached_property
    def use_gpu(self) -> Words:
        """Gives the training's `use_gpu` flag, copying a bug in PaddleDetection's bash driver.

        That driver uses one variable for the training device and the inference device. So if inference ends on the CPU,
        the next trainings run on the CPU too. The variable is reset for each entry of `gpu_list`.
        """
        own, devices = super().use_gpu, self.config.values("infer_gpu")
        pairs = list(product(self.amp.values, self.trainer.values))
        first = next((index for index, pair in enumerate(pairs) if self.command_of(pair[1], EXPORT)), len(pairs))
        if self.cpu or not devices or not pairs[first + 1 :] or self.config.key("use_gpu") == NULL:
            return own
        untouched = self.amp.is_(pairs[0][0]) & self.trainer.is_(*self.trainer.values[: first + 1])
        source = self.config.number("infer_gpu")
        message = f"after its first inference, the driver passes `{devices[-1]}` here, from line {source}"
        self.config.warn("use_gpu", message, self.training_modes)
        return only(untouched, own) + only(~untouched, self.flag("use_gpu", escape(devices[-1])))

    def train_words(self) -> dict[str, Words]:
        return super().train_words() | {
            "opening": [*only(~self.launched, "LearningRate.base_lr=0.0001"), Word("log_iter=1")],
            "filename": _FILENAME,
            "to_static": only(self.trains_with("to_static"), self.script_words("to_static")),
        }

    def add_train(self, **keys: Any) -> None:
        if "dino_r50_4scale_1x_coco" in self.model_name:
            self.serial = True  # Each combination reinstalls the operators, which would break running jobs.
            install = Word("setup_ms_deformable_attn_op.py install; pip list | grep deformable-detr-ops || true")
            place = {"modes": list(self.training_modes), "gpus": self.card, "cwd": "ppdet/modeling/transformers/ext_op"}
            self.add_step("install_ops", [*self.python, install], self.loops, **place)
            keys["needs"] = ["install_ops"]
        super().add_train(**keys)

    def checkpoint(self, out: str) -> Word:
        return super().checkpoint(out + "/{{ name }}")

    def eval_words(self) -> dict[str, Words]:
        return super().eval_words() | {"weights": self.weights_flag("export_weights")}

    def export_words(self) -> dict[str, Words]:
        return super().export_words() | {"filename": _FILENAME}

    def add_export(self) -> None:
        # The copy is for the benchmark chain. `cp` passes over folders and then fails, which the driver ignores.
        copy = [Word(f"&& (cp {self.exported_folder()}/* {self.out}/ || true)")]
        keys = self.follow_up("export")
        if self.config.key("export2") == "export_onnx":
            command = self.export_command("weights filename use_cpu onnx export_dir", onnx=[Word("export_onnx=True")])
            self.add_step("export_onnx", command + copy, when=self.exports, **self.follow_up("onnx_export"))
            copy, keys["needs"] = [], ["train", "export_onnx"]  # Both exports write the same files, so order matters.
        self.add_step("export", self.export_command() + copy, when=self.exports, **keys)

    def exported_folder(self) -> str:
        return self.out + "/{{ name }}"

    def cpu_skips(self, target: Target) -> list[Condition]:
        return [self.sweep("mkldnn").is_("False") & target.quantised]

    def gpu_skips(self, target: Target) -> list[Condition]:
        precision = self.sweep("precision")
        return [target.unquantised & precision.is_("trt_int8"), target.quantised & ~precision.is_("paddle", "trt_int8")]

    def pretrained_models(self) -> list[Pretrained]:
        kinds = [kind for kind in self.listed("infer_mode", "") if kind not in (NULL, "kl_quant")]
        weights, folder = self.config.value("export_weights"), self.config.value("export_dir")
        models = []
        for kind, quantised in zip(kinds, self.quantised_flags(), strict=False):
            if kind not in _EXPORTS:
                self.refuse([INFER_MODE], "infer_mode", f"unknown infer_mode `{kind}`{suggest(kind, _EXPORTS)}")
            elif not (script := self.script(f"{kind}_export")):
                self.refuse([INFER_MODE], "infer_mode", f"`{kind}` has no export command, so it cannot run")
            else:
                self.config.used.update((f"{kind}_export", "export_weights", "export_dir"))
                models.append(Pretrained(kind, script, weights, folder, f"{folder}/{self.model_name}", quantised))
        return models

    def pretrained_words(self, weights: str, export_dir: str) -> dict[str, Words]:
        return super().pretrained_words(weights, export_dir) | {"filename": _FILENAME}
