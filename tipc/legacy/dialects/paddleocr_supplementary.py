"""Translates PaddleOCR's `test_tipc/supplementary` driver.

It only trains, and loops over custom operators, model types and shared convolutions.
"""

from tipc.legacy.dialect import Dialect
from tipc.legacy.layout import STANDARD, Layout, Slot, flag
from tipc.legacy.words import only

_SWEEPS = ("amp", "custom_op", "model_type", "share_conv")


class Supplementary(Dialect):
    name = "paddleocr-supplementary"
    driver = "60b9748c90f4cecc"
    marks = "use_custom_relu, MODEL.siamese, TRAIN.batch_size, AMP.use_amp, save_model_dir, checkpoints"
    layout = Layout(
        *STANDARD.pick("=train model_name python gpu_list use_gpu amp epochs save batch_size"),
        flag("pretrain", "*pretrain*", "pretrained weights"),
        flag("checkpoints", "*checkpoint*", "checkpoints"),
        flag("custom_op", "*custom*", "custom operators"),
        flag("model_type", "*model_type*", "the model type"),
        flag("share_conv", "*siamese* *share*", "shared convs"),
        Slot("norm_train", "label", "norm_train amp_train", "`norm_train:`", strict=True),
    )
    training_modes = ("lite_train_lite_infer", "whole_train_whole_infer")
    other_modes = ()
    logs = "./test_tipc/extra_output"
    status_line = "{command}!  "
    ignored_slots = "save"

    def add_steps(self) -> None:
        loops = [self.gpu, *map(self.sweep, _SWEEPS)]
        given = {slot: self.swept_flag(slot) for slot in _SWEEPS} | {
            "use_gpu": self.use_gpu,
            "epochs": self.per_mode_flag("epochs"),
            "batch_size": self.per_mode_flag("batch_size"),
            "amp_options": only(self.sweep("amp").is_("amp"), "AMP.use_amp=True"),
        }
        order = "use_gpu epochs pretrain checkpoints amp batch_size custom_op model_type share_conv amp_options"
        words = self.words(order, given)
        # Parallel trainings overwrite each other's checkpoints. That is harmless, since no job reads them.
        if (script := self.script_words("norm_train")) and all(sweep.values for sweep in loops):
            command = [*self.python, *self.launch(), *script, *words]
            self.add_step("train", command, loops, **self.launch_keys({}))
