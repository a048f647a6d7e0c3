"""Tells train-export-infer configs from the other `.txt` files of a Paddle repository."""

import re

from tipc.legacy.lines import split_lines

_CHAINS = {
    "serving": "serving|pipeline_infer",
    "C++ inference": "cpp",
    "ONNX": "onnx",
    "PTQ": "ptq|kl_?quant",
    "Lite": "^=lite|^runtime_device$",
    "benchmark": "benchmark",
    "dynamic-to-static comparison": "^=(base|amp)_train",
}
_USUAL_START = re.compile(r"=+train_params=+\s+model_name:.*\s+python:.*\s+gpu_list:")
_TRAINING_KEYS = {"gpu_list", "trainer", "norm_train"}


def other_chain(text: str) -> str | None:
    """Why this is not a config that tipc runs, or `None` if it is one, be it broken."""
    if _USUAL_START.match(text):
        return None
    if not (lines := split_lines(text.lstrip()[:8192])):
        return "the file is empty"
    keys = [line.key for line in lines]
    trains = len(_TRAINING_KEYS.intersection(keys))
    if keys[0] == "=train_params":
        # Post-training quantisation has this header, and no training lines.
        return "the PTQ chain is not supported" if not trains and "infer_quant" in keys else None
    if "=train_params" not in keys:
        for chain, pattern in _CHAINS.items():
            if re.search(pattern, keys[0][:100]) and (lines[0].is_header or chain == "Lite"):
                return f"the {chain} chain is not supported"
    if trains > 1 and "model_name" in keys and "python" in keys:
        return None
    return "another chain's config" if lines[0].is_header else "not a TIPC config"
