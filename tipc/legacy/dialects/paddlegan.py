"""Translates PaddleGAN's driver.

PaddleGAN's configs have no `use_gpu` line. The driver finds the checkpoint by a glob. It passes the export folder as
`--flag folder`, not `--flag=folder`.
"""

from typing import ClassVar

from tipc.legacy.chain import Chain, Pretrained, Target
from tipc.legacy.config import NULL, is_null
from tipc.legacy.layout import STANDARD, separator
from tipc.legacy.words import Condition, Word, Words
from tipc.matrix.template import escape


class PaddleGAN(Chain):
    name = "paddlegan"
    driver = "4f9c8dbecd3540d0"
    marks = "epochs, total_iters, output_dir, dataset.train.batch_size, snapshot_config.interval, load"
    layout = STANDARD.changed(use_gpu=separator())
    ignored_slots = "benchmark save_log"
    trainer_slots: ClassVar = {slot: Chain.trainer_slots[slot] for slot in ("to_static", "norm_train")}
    train_order = "save epochs pretrain batch_size amp_options train_extra"
    amp_options: ClassVar = {"fp16": "--amp --amp_level=O2"}
    cpu_order = "infer_gpu model_dir"
    gpu_order = "infer_gpu trt precision model_dir infer_batch_size images infer_extra"
    cpu_log = Chain.cpu_log.replace("gpus_{gpu}_", "")
    gpu_log = Chain.gpu_log.replace("gpus_{gpu}_", "")

    def environment(self) -> dict[str, str]:
        return {"FLAGS_cudnn_deterministic": "True"}

    def _export_dir(self, folder: str) -> Words:
        return [Word(f"{escape(self.config.key('export_dir'))} {folder}")]

    def export_words(self) -> dict[str, Words]:
        return {"weights": [self.checkpoint(self.out)], "export_dir": self._export_dir(self.out)}

    def exported_folder(self) -> str:
        return self.out if is_null(self.config.value("inference_dir")) else super().exported_folder()

    def cpu_skips(self, target: Target) -> list[Condition]:
        return []

    def pretrained_models(self) -> list[Pretrained]:
        return [model._replace(quantised="") for model in super().pretrained_models()]

    def pretrained_words(self, weights: str, export_dir: str) -> dict[str, Words]:
        key = self.config.value("export_weights")  # This driver takes the flag's name from the line's value.
        flag = [] if key == NULL or is_null(weights) else [Word(f"{escape(key)}={weights}")]
        return {"weights": flag, "export_dir": self._export_dir(export_dir)}
