"""Translates PaddleRec's driver.

It exports a different checkpoint in each mode, names its output folders `*.log`, and cannot train on several GPUs.
"""

from typing import Any, ClassVar

from tipc.legacy.chain import Chain
from tipc.legacy.layout import STANDARD, label
from tipc.legacy.words import ALWAYS, Word, Words
from tipc.matrix.gpus import parse_gpus


class PaddleRec(Chain):
    name = "paddlerec"
    driver = "9e1dbae30f2b0428"
    marks = (
        "runner.use_gpu, runner.epochs, runner.model_save_path, runner.train_batch_size, runner.model_init_path, "
        "--batchsize, --enable_tensorRT"
    )
    layout = STANDARD.changed(train_images=label("train_images", "runner.test_data_dir train_infer_*"))
    status_file = "results.log"
    status_line = "{name} - {command} - {log}!  "
    cards_flag = "--devices"
    ignored_slots = "save_log"
    trainer_slots: ClassVar = {
        "trainer1": ("trainer1", "export1"),
        **{slot: commands for slot, commands in Chain.trainer_slots.items() if slot != "to_static"},
    }
    train_order = "use_gpu save epochs pretrain amp batch_size train_extra amp_options"
    export_order = "weights export_dir use_cpu"
    always_counts_nodes = True
    out_suffix = ".log"
    train_log = "{out}.log"
    logs_eval_and_export = False
    cpu_log = Chain.cpu_log.replace("{gpu}", "{use_gpu}")
    gpu_log = Chain.gpu_log.replace("{gpu}", "{use_gpu}")
    pretrained_order = export_order
    pretrained_log = None

    def add_train(self, **keys: Any) -> None:
        for gpus in self.gpu.values:
            if len(parse_gpus(gpus).cards) > 1 and not parse_gpus(gpus).hosts:
                message = f"PaddleRec's driver cannot train on several cards ({gpus}), and skips it; list one card"
                self.refuse(self.training_modes, "gpu_list", message)
        super().add_train(**keys)

    def pretrain(self) -> Words:
        return self.pretrain_from_normal_training()

    def checkpoint(self, out: str) -> Word:
        epochs = self.config.per_mode("checkpoint", self.training_modes, "exports from the output folder itself")
        return Word(f"{out}/{self.per_mode('checkpoint', epochs, self.training_modes)[0]}", ALWAYS, ("checkpoint",))
