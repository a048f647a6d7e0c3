"""Translates PaddleSeg's driver.

The driver picks a checkpoint only after training has ended, and gives inference the exported model's `deploy.yaml`.
Quantising and pruning start from the weights that normal training produced.
"""

from typing import Any, ClassVar

from tipc.legacy.chain import Chain, Target
from tipc.legacy.layout import STANDARD, flag, header, spare
from tipc.legacy.words import Condition, Word, Words
from tipc.matrix.template import escape

_RESULTS = "python_infer_cpu_usemkldnn_{}_threads_{}_precision_{}_batchsize_{}_results"


class PaddleSeg(Chain):
    name = "paddleseg"
    driver = "d55c6a14c598573b"
    marks = "=export_params, --iters, --save_dir, --use_trt, --config, --image_path, --model_name"
    layout = STANDARD.changed(
        spare("infer_extra2")._replace(optional=True),
        inference_dir=header("infer"),
        infer_extra=flag("infer_extra", "*save_dir", "the results folder"),
        **{"=infer": header("export")},
    )
    cards_flag = "--devices"
    ignored_slots = "save_log"
    trainer_slots: ClassVar = {"trainer1": ("trainer1", "export1"), **Chain.trainer_slots}
    train_order = "use_gpu save epochs pretrain amp batch_size train_extra amp_options"
    train_log = "{stem}.log"
    cpu_order = f"{Chain.cpu_order} infer_extra2"
    gpu_order = "infer_gpu trt precision model_dir infer_batch_size images benchmark infer_extra2"
    cpu_log = Chain.cpu_log.replace("gpus", "gpu")
    gpu_log = Chain.gpu_log.replace("gpus", "gpu")
    pretrained_log = None

    def pretrain(self) -> Words:
        return self.pretrain_from_normal_training()

    def checkpoint(self, out: str) -> Word:
        """Returns a shell expression for the path of the trained weights.

        It picks the best model if training saved one, and otherwise the last iteration's.
        """
        # Training saves a best model only if it has run an evaluation.
        best = super().checkpoint(out)
        name, iterations = escape(self.config.value("checkpoint")), "{{ epochs }}" if "epochs" in self.vars else ""
        return best._replace(
            text=f"{out}/$([ -f {best.text} ] && echo {name} || echo iter_{iterations}/model.pdparams)"
        )

    def cpu_skips(self, target: Target) -> list[Condition]:
        return [*super().cpu_skips(target), target.unquantised & ~self.sweep("precision").is_("fp32")]

    def _results_folder(self) -> str:
        settings = (self.sweep(slot).text for slot in ("mkldnn", "threads", "precision", "infer_batch_size"))
        return self.var("results", f"{self.log_dir}/{_RESULTS.format(*settings)}")

    def inference_words(self, target: Target, side: str) -> dict[str, Words]:
        if self.config.is_set("infer_extra"):
            key = self.config.key("infer_extra")
            self.config.warn("infer_extra", f"the driver sets `{key}` to a results folder; is `--save_dir:` missing?")
        return super().inference_words(target, side) | {
            "model_dir": self.flag("model_dir", f"{target.folder}/deploy.yaml"),
            "infer_extra": self.flag("infer_extra", self._results_folder()) if side == "cpu" else [],
        }

    def inference_keys(self, side: str) -> dict[str, Any]:
        return {"lock": self._results_folder()} if side == "cpu" else {}
