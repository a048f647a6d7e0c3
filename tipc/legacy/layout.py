"""What a driver expects on each line."""

import re
from typing import Literal, NamedTuple

from tipc.legacy.lines import SEPARATOR, Line

Kind = Literal["header", "separator", "label", "flag", "spare"]


class Slot(NamedTuple):
    """A `label` has a key that the driver does not pass on; a `flag` has one that it does; a `spare` has any."""

    name: str
    kind: Kind
    keys: str  # a regular expression for the keys that are usual here
    meaning: str  # for messages
    may_be_marker: bool = False
    optional: bool = False  # for the last slot only
    strict: bool = False  # no other key will do

    def is_usual(self, line: Line) -> bool:
        if self.kind == "header":
            return line.is_header and _matches(self.keys, line.key)
        if line.is_marker:
            return self.may_be_marker or (self.kind == "separator" and line.key == SEPARATOR)
        return self.kind in ("label", "flag") and _matches(self.keys, line.key)


class Layout:
    def __init__(self, *slots: Slot) -> None:
        self.slots = slots
        self._homes: dict[str, frozenset[int]] = {}

    def homes(self, line: Line) -> frozenset[int]:
        """The slots in which this line's key is usual."""
        if line.key not in self._homes:
            self._homes[line.key] = frozenset(index for index, slot in enumerate(self.slots) if slot.is_usual(line))
        return self._homes[line.key]

    def changed(self, *added: Slot, **replaced: Slot) -> "Layout":
        """With other slots in the place of the named ones, and more at the end."""
        return Layout(*(replaced.get(slot.name, slot) for slot in self.slots), *added)

    def pick(self, names: str) -> list[Slot]:
        by_name = {slot.name: slot for slot in self.slots}
        return [by_name[name] for name in names.split()]


def _matches(pattern: str, key: str) -> bool:
    return re.search(pattern, key[:200], re.IGNORECASE) is not None


def header(name: str) -> Slot:
    return Slot(f"={name}", "header", name, f"the ==={name}_params=== header")


def separator() -> Slot:
    return Slot(SEPARATOR, "separator", "", "a ## line")


def label(name: str, keys: str = "", key: str = "") -> Slot:
    return Slot(name, "label", f"^({keys or key or name})$", f"`{key or name}:`")


def flag(name: str, keys: str, meaning: str) -> Slot:
    return Slot(name, "flag", keys, f"the flag for {meaning}")


def spare(name: str) -> Slot:
    return Slot(name, "spare", "", "a spare line (`null:null` if unused)")


STANDARD = Layout(
    header("train"),
    label("model_name"),
    label("python"),
    label("gpu_list"),
    flag("use_gpu", "use.?gpu|device", "use_gpu"),
    flag("amp", "auto.?cast|amp$|precision", "AMP"),
    flag("epochs", "epoch|iters", "epochs"),
    flag("save", "save.*(dir|path)|output.?dir", "the save folder"),
    flag("batch_size", "batch.?size|_bs$", "the batch size"),
    flag("pretrain", "pretrain|checkpoints|(model|load)_path", "pretrained weights"),
    label("checkpoint", "train(ed)?_model_name", "train_model_name"),
    label("train_images", r"train_infer_\w+", "train_infer_img_dir"),
    spare("train_extra"),
    separator(),
    label("trainer"),
    label("norm_train", "(norm|amp)_train"),
    label("pact_train", "(pact|quant)_(train|export)"),
    label("fpgm_train", "fpgm_(train|export)"),
    label("distill_train"),
    spare("trainer1"),
    spare("trainer2"),
    separator(),
    header("eval"),
    label("eval"),
    spare("eval_extra"),
    separator(),
    header("infer"),
    flag("export_dir", "save|output|^-o$", "the export folder"),
    flag("export_weights", "checkpoints|pretrain|weights|load|model(_init)?_path|^-p$", "the weights to export"),
    label("norm_export"),
    label("pact_export", "(pact|quant)_export", "quant_export"),
    label("fpgm_export"),
    label("distill_export"),
    label("export1", "export1|kl_quant"),
    label("export2", "export2|export_onnx"),
    Slot("inference_dir", "label", r"^(inference_dir|\w+_url)$", "`inference_dir:` or a ## line", may_be_marker=True),
    label("infer_model", "(infer|train)_model"),
    label("infer_export"),
    label("infer_quant"),
    label("inference"),
    flag("infer_gpu", "use.?gpu|device", "CPU or GPU inference"),
    flag("mkldnn", "mkldnn|onednn", "MKL-DNN"),
    flag("threads", "thread", "CPU threads"),
    flag("infer_batch_size", "batch", "the inference batch size"),
    flag("trt", "tensorrt|use.trt", "TensorRT"),
    flag("precision", "precision|fp16|run_mode", "precision"),
    flag("model_dir", "model.(dir|path|file)|config", "the model's folder"),
    flag("images", "image|img|video|input|data", "the input data"),
    flag("save_log", "save_log", "the log path"),
    flag("benchmark", "benchmark", "benchmarking"),
    spare("infer_extra"),
)
