"""Translates PaddleVideo's driver.

A PaddleVideo config has a single epoch count and batch size, not one for each mode. The inference command gets the
path of each model file instead of the model's folder. The checkpoint is named after the model.
"""

from typing import ClassVar

from tipc.legacy.chain import Chain, Target
from tipc.legacy.config import NULL
from tipc.legacy.layout import STANDARD, flag
from tipc.legacy.words import Condition, Sweep, Word, Words, only
from tipc.matrix.template import escape


class PaddleVideo(Chain):
    name = "paddlevideo"
    driver = "bceb3a5f6ae689d4"
    marks = (
        "-o epochs, -o output_dir, -o DATASET.batch_size, train_infer_video_dir, -w, -o, -p, --model_file, "
        "--input_file, --params_file"
    )
    layout = STANDARD.changed(infer_extra=flag("infer_extra", "*params_file", "the parameters file"))
    launcher = "-B -m paddle.distributed.launch"
    cards_flag = "--devices"
    ignored_slots = "save_log checkpoint inference_dir"
    trainer_slots: ClassVar = {"trainer1": ("trainer1", "norm_export"), **Chain.trainer_slots}
    train_order = "short amp_options use_gpu save epochs pretrain batch_size extras"
    eval_order = "use_gpu weights data"
    amp_options: ClassVar = {"fp16": "--amp --amp_level 'O2'"}
    always_counts_nodes = True
    pretrained_gpu_label = ""

    def _in_mode(self, part: str) -> Condition:
        return Sweep("mode", self.training_modes).holds(part)

    def _if_lite(self, words: Words | str) -> Words:
        return only(self._in_mode("lite_train"), words)

    def epochs(self) -> Words:
        return self._if_lite(self.flag("epochs"))

    def batch_size(self) -> Words:
        return self._if_lite(self.flag("batch_size"))

    def pretrain(self) -> Words:
        # The driver passes no weights for quantising or pruning on one machine, as it never sets their variable.
        return only(~self.trains_with("pact_train", "fpgm_train") | self.many_machines, self.flag("pretrain"))

    def train_words(self) -> dict[str, Words]:
        extras = self.flag("train_extra") + self.flag("train_images")
        return super().train_words() | {"short": self._if_lite("--max_iters=30"), "extras": self._if_lite(extras)}

    def checkpoint(self, out: str) -> Word:
        return Word(f"{out}/{escape(self.model_name.replace('PP-', 'pp', 1))}_epoch_00001.pdparams")

    def eval_words(self) -> dict[str, Words]:
        data = self.forced_flag("train_extra", escape(self.config.value("train_extra")))
        return {
            "use_gpu": self.use_gpu,
            "weights": self.weights_flag("eval_extra"),
            "data": only(self._in_mode("lite_infer"), data) if self.config.key("train_extra") != NULL else [],
        }

    def exported_folder(self) -> str:
        return self.out

    def train_images(self) -> Words:
        return self.flag("images")

    def inference_words(self, target: Target, side: str) -> dict[str, Words]:
        files = {slot: escape(self.config.value(slot)) for slot in ("model_dir", "infer_extra")}
        self.config.used.update(slot for slot in files if self.config.key(slot) != NULL)
        given = {slot: self.flag(slot, f"{target.folder}/{file}") for slot, file in files.items()}
        return super().inference_words(target, side) | given
