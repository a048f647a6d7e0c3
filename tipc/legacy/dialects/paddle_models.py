"""Reads the 32-line template of PaddlePaddle/models, which community repositories copy."""

from functools import cached_property
from typing import ClassVar

from tipc.legacy.chain import Chain, Pretrained, Target
from tipc.legacy.config import NULL
from tipc.legacy.devices import NO_CARD
from tipc.legacy.layout import STANDARD, Layout, flag, label, spare
from tipc.legacy.words import Condition, Sweep, Words


class PaddleModels(Chain):
    name = "paddle-models"
    driver = "cb97946ecd5712ec"
    marks = "use-gpu, --output-dir, --batch-size, --data-path, --save-inference-dir, --use-gpu, --model-dir, --img-path"
    layout = Layout(
        *STANDARD.pick("=train model_name python gpu_list use_gpu epochs save batch_size pretrain checkpoint"),
        flag("data", "*data*", "the data path"),
        *STANDARD.pick("## trainer"),
        label("norm_train", "norm_train *_train"),
        spare("nodes")._replace(may_be_marker=True),
        *STANDARD.pick("=eval eval ## =infer export_dir export_weights norm_export ## infer_model infer_export ##"),
        *STANDARD.pick("inference infer_gpu infer_batch_size model_dir images benchmark"),
    )
    status_line = "{name} - {command}!  "
    ignored_slots = "data"
    trainer_slots: ClassVar = {"norm_train": Chain.trainer_slots["norm_train"]}
    train_order = "save epochs pretrain batch_size"
    eval_order = "weights"
    swaps_on_many_machines = False
    always_counts_nodes = True
    out_suffix = ".log"
    train_log = None
    cpu_loops = gpu_loops = "infer_batch_size"
    cpu_order = gpu_order = "infer_gpu model_dir infer_batch_size images benchmark"
    cpu_log = "cpu_batchsize_{infer_batch_size}"
    gpu_log = "gpu_batchsize_{infer_batch_size}"
    pretrained_log = "{logs}/export_{index}.log"

    def use_gpu_values(self, gpu_lists: list[str]) -> list[str]:
        if any(
            gpus != NO_CARD and value == "False"
            for gpus, value in zip(gpu_lists, self.config.values("use_gpu"), strict=False)
        ):
            self.config.warn("use_gpu", "the driver never passes this on; to train on the CPU, make the GPU list -1")
        return [NULL] * len(gpu_lists)

    @cached_property
    def amp(self) -> Sweep:
        return Sweep("amp", [NULL])

    def amp_label(self) -> str:
        return self.pick("autocast", self.trainer, lambda name: str(name == "amp_train"))

    def environment(self) -> dict[str, str]:
        return {"nodes": self.nodes} | ({"autocast": self.amp_label()} if "amp_train" in self.trainer.values else {})

    def exported_folder(self) -> str:
        return self.out

    def train_images(self) -> Words:
        return []

    def cpu_skips(self, target: Target) -> list[Condition]:
        return []

    gpu_skips = cpu_skips

    def pretrained_models(self) -> list[Pretrained]:
        if not self.config.has("infer_model"):
            return []
        weights, folder, script = (
            self.config.value("infer_model"),
            self.config.value("export_dir"),
            self.script("infer_export"),
        )
        if script:
            self.config.used.update(("infer_export", "export_dir"))
        return [Pretrained(weights, script, weights, folder, folder, "")]
