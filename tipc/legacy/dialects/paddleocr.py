"""Translates PaddleOCR's driver. Little is needed here, since the base class `Chain` is modelled on that driver."""

from tipc.legacy.chain import Chain, Target
from tipc.legacy.words import Condition


class PaddleOCR(Chain):
    name = "paddleocr"
    driver = "c833833e7b917934"
    marks = (
        "Global.epoch_num, Global.save_model_dir, Train.loader.batch_size_per_card, Global.save_inference_dir, "
        "Global.checkpoints, --rec_batch_num, --det_model_dir, --rec_model_dir"
    )
    ignored_slots = "save_log"
    forces_mkldnn = False

    def export_dir_for(self, model: str) -> str:
        return model

    def cpu_skips(self, target: Target) -> list[Condition]:
        precision = self.sweep("precision")
        return [self.sweep("mkldnn").is_("False") & precision.is_("fp16"), target.quantised & ~precision.is_("int8")]

    def gpu_skips(self, target: Target) -> list[Condition]:
        no_trt, precision = self.sweep("trt").is_("False"), self.sweep("precision")
        return [target.unquantised & precision.holds("int8"), no_trt & precision.holds("fp16", "int8")]
