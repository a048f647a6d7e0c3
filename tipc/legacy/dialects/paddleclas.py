"""Translates PaddleClas's driver.

It uses absolute paths and runs inference from the `deploy` folder. Its `whole_infer` mode quantises a trained model.
"""

from typing import ClassVar

from tipc.legacy.chain import Chain, Pretrained, Target
from tipc.legacy.config import NULL
from tipc.legacy.words import Condition, Word, Words, holds, only

_AMP = "-o AMP.use_amp=True -o AMP.scale_loss=128 -o AMP.use_dynamic_loss_scaling=True -o AMP.level="
_RECOGNITION = ("GeneralRecognition", "MetaBIN_ResNet50")
_FUSED = ("CLIP_vit_base_patch16_224", "SwinTransformer_base_patch4_window7_224_ampo2_ultra")


class PaddleClas(Chain):
    name = "paddleclas"
    driver = "c95ad72de8c0b9de"
    marks = (
        "-o Global.device, -o Global.epochs, -o Global.output_dir, -o Global.pretrained_model, -o Global.use_gpu, "
        "-o Global.save_inference_dir, -o Global.infer_imgs, kl_quant, pretrained_model_url"
    )
    logs = "{{ root }}/test_tipc/output/{{ name }}/{{ mode }}"
    status_line = "{name} - {command} - {log} ! "
    cards_flag = "--devices"
    ignored_slots = "save_log"
    trainer_slots: ClassVar = {
        "trainer1" if slot == "to_static" else slot: (train.replace("to_static", "trainer1"), export)
        for slot, (train, export) in Chain.trainer_slots.items()
    }
    train_order = "use_gpu save epochs pretrain amp_options batch_size train_extra closing"
    export_order = "weights export_dir use_cpu"
    amp_options: ClassVar = {"fp16": f"{_AMP}O2", "amp": f"{_AMP}O1", "": "-o AMP.use_amp=False"}
    always_counts_nodes = True
    cpu_order = "infer_gpu mkldnn threads model_dir infer_batch_size images benchmark infer_extra"
    gpu_order = "infer_gpu trt precision model_dir infer_batch_size images benchmark"
    inference_cwd = "deploy"
    pretrained_order = "use_cpu links"
    pretrained_log = "{logs}/export.log"

    @property
    def is_recognition(self) -> bool:
        return any(part in self.model_name for part in _RECOGNITION)

    def use_gpu_values(self, gpu_lists: list[str]) -> list[str]:
        return [self.config.value("use_gpu") or NULL] * len(gpu_lists)

    def epochs(self) -> Words:
        # The driver looks the value up without saying for which mode, so it always falls back on its own.
        modes, actual = self.training_modes, "1" if self.config.value("use_gpu") == "npu" else "2"
        written = self.config.per_mode("epochs", modes, otherwise=None)
        if differing := [mode for mode, value in written.items() if value != actual]:
            ignored = " and ".join(f"{mode}={written[mode]}" for mode in differing)
            message = f"the driver always passes {actual} epochs, and ignores {ignored}; use --set epochs=N"
            self.config.warn("epochs", message, differing)
            self.config.partly_used.add("epochs")
        return self.mode_flag("epochs", dict.fromkeys(modes, actual))

    def batch_size(self) -> Words:
        return self.flag("batch_size")

    def train_words(self) -> dict[str, Words]:
        fused = holds(any(part in self.model_name for part in _FUSED)) & self.amp.is_("amp", "fp16")
        closing = [
            Word("-o Global.print_mem_info=True"),
            *only(self.launched, "-o Global.log_ranks=0,1,2,3,4,5,6,7"),
            *only(fused, "-o Arch.use_fused_attn=True -o Arch.use_fused_linear=True"),
        ]
        return super().train_words() | {"closing": closing}

    def checkpoint(self, out: str) -> Word:
        return super().checkpoint(f"{out}/{'RecModel' if self.is_recognition else '{{ name }}'}")

    def export_words(self) -> dict[str, Words]:
        if not self.is_recognition:
            return super().export_words()
        self.config.warn(
            "export_weights", "the driver exports this model without its trained weights", self.training_modes
        )
        return super().export_words() | {"weights": []}

    def exported_folder(self) -> str:
        return self.out

    def train_images(self) -> Words:
        return self.flag("images")

    def cpu_skips(self, target: Target) -> list[Condition]:
        return []

    def gpu_skips(self, target: Target) -> list[Condition]:
        return [self.sweep("precision").is_("True") & self.sweep("trt").is_("False")]

    def pretrained_models(self) -> list[Pretrained]:
        script, model = self.script("export1"), self.config.value("infer_model")
        if script in ("", "False"):
            return []
        self.config.used.add("export1")
        folder = f"{model}/quant_post_static_model"
        return [Pretrained(model, script, "", folder, f"../{folder}", "True")]

    def pretrained_words(self, weights: str, export_dir: str) -> dict[str, Words]:
        # `ln` may fail, since an earlier run leaves the links behind.
        links = [f"&& (ln -s model.{kind} {export_dir}/inference.{kind} || true)" for kind in ("pdmodel", "pdiparams")]
        return super().pretrained_words(weights, export_dir) | {"links": [Word(link) for link in links]}
