"""Describes what Paddle's bash drivers expect on each line of a config, since they read it by line number."""

from typing import Literal, NamedTuple

from tipc.legacy.lines import SEPARATOR, Line

Kind = Literal["header", "separator", "label", "flag", "spare"]


class Slot(NamedTuple):
    """Describes what the bash driver expects on one line of a config.

    For example, a `flag` line such as `--epochs:2` becomes an argument of the program. A `label` line such as
    `model_name:ResNet` just gives the driver a value. A `spare` line may have any key.
    """

    name: str
    kind: Kind
    keys: str  # These patterns match the line's usual keys, in lower case and with _ for -. An end may be a *.
    meaning: str  # Error messages describe the line with this.
    may_be_marker: bool = False
    optional: bool = False  # Only the last slot can be optional.
    strict: bool = False  # Only the usual keys are accepted.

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
        """Returns the positions in a config at which a line with this key usually stands."""
        if line.key not in self._homes:
            self._homes[line.key] = frozenset(index for index, slot in enumerate(self.slots) if slot.is_usual(line))
        return self._homes[line.key]

    def changed(self, *added: Slot, **replaced: Slot) -> "Layout":
        """Returns a copy of the layout, with the `added` lines at its end and the named lines replaced.

        For example, `changed(use_gpu=separator())` expects a separator in place of the `use_gpu` line.
        """
        return Layout(*(replaced.get(slot.name, slot) for slot in self.slots), *added)

    def pick(self, names: str) -> list[Slot]:
        by_name = {slot.name: slot for slot in self.slots}
        return [by_name[name] for name in names.split()]


def _matches(patterns: str, key: str) -> bool:
    """Tells whether the key matches one of the patterns, such as `*epoch*` or `*save_dir`.

    Avoids regular expressions, since compiling one for each slot would take a tenth of tipc's start-up.
    """
    key = key.lower().replace("-", "_")
    for pattern in patterns.split():
        word, open_start, open_end = pattern.strip("*"), pattern.startswith("*"), pattern.endswith("*")
        if key == word or (open_start and key.endswith(word)) or (open_end and key.startswith(word)):
            return True
        if open_start and open_end and word in key:
            return True
    return False


def header(name: str) -> Slot:
    return Slot(f"={name}", "header", f"={name}_params", f"the ==={name}_params=== header")


def separator() -> Slot:
    return Slot(SEPARATOR, "separator", "", "a ## line")


def label(name: str, keys: str = "") -> Slot:
    return Slot(name, "label", keys or name, f"`{(keys or name).split()[0]}:`")


def flag(name: str, keys: str, meaning: str) -> Slot:
    return Slot(name, "flag", keys, f"the flag for {meaning}")


def spare(name: str) -> Slot:
    return Slot(name, "spare", "", "a spare line (`null:null` if unused)")


STANDARD = Layout(
    header("train"),
    label("model_name"),
    label("python"),
    label("gpu_list"),
    flag("use_gpu", "*use_gpu* *device*", "use_gpu"),
    flag("amp", "*auto_cast* *autocast* *amp *precision*", "AMP"),
    flag("epochs", "*epoch* *iters*", "epochs"),
    flag("save", "*save_dir *save_model_dir *save_path *output_dir", "the save folder"),
    flag("batch_size", "*batch_size* *batchsize* *_bs", "the batch size"),
    flag("pretrain", "*pretrain* *checkpoints *model_path *load_path", "pretrained weights"),
    label("checkpoint", "train_model_name trained_model_name"),
    label("train_images", "train_infer_img_dir train_infer_*"),
    spare("train_extra"),
    separator(),
    label("trainer"),
    label("norm_train", "norm_train amp_train"),
    label("pact_train", "pact_train quant_train quant_export"),
    label("fpgm_train", "fpgm_train fpgm_export"),
    label("distill_train"),
    spare("trainer1"),
    spare("trainer2"),
    separator(),
    header("eval"),
    label("eval"),
    spare("eval_extra"),
    separator(),
    header("infer"),
    flag("export_dir", "*save* *output* _o", "the export folder"),
    flag("export_weights", "*checkpoints *pretrain* *weights load *model_path *init_path _p", "the weights to export"),
    label("norm_export"),
    label("pact_export", "quant_export pact_export"),
    label("fpgm_export"),
    label("distill_export"),
    label("export1", "export1 kl_quant"),
    label("export2", "export2 export_onnx"),
    Slot("inference_dir", "label", "inference_dir *_url", "`inference_dir:` or a ## line", may_be_marker=True),
    label("infer_model", "infer_model train_model"),
    label("infer_export"),
    label("infer_quant"),
    label("inference"),
    flag("infer_gpu", "*use_gpu* *device*", "CPU or GPU inference"),
    flag("mkldnn", "*mkldnn* *onednn*", "MKL-DNN"),
    flag("threads", "*thread*", "CPU threads"),
    flag("infer_batch_size", "*batch*", "the inference batch size"),
    flag("trt", "*tensorrt* *use_trt*", "TensorRT"),
    flag("precision", "*precision* *fp16* *run_mode*", "precision"),
    flag("model_dir", "*model_dir *model_path *model_file *config", "the model's folder"),
    flag("images", "*image* *img* *video* *input* *data*", "the input data"),
    flag("save_log", "*save_log*", "the log path"),
    flag("benchmark", "*benchmark*", "benchmarking"),
    spare("infer_extra"),
)
