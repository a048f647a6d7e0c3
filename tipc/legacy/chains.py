"""Tells which kind of test, such as training or serving, a `.txt` config is for. Paddle calls each a *chain*."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from tipc.errors import edit_distance
from tipc.legacy.config import INFER_MODE, TRAINING_MODES
from tipc.legacy.lines import split_lines


class TestChain(NamedTuple):
    name: str
    drivers: tuple[str, ...] = ()  # These are the usual names of its bash script.
    modes: tuple[str, ...] = ()


TRAINING = TestChain(
    "train-export-infer",
    ("test_train_inference_python.sh", "test_train_python.sh", "test_train_inference.sh", "test_train_infer_python.sh"),
    (*TRAINING_MODES, INFER_MODE),
)
BENCHMARK = TestChain("benchmark", ("benchmark_train.sh",), ("benchmark_train",))
PTQ = TestChain("PTQ", ("test_ptq_inference_python.sh",), (INFER_MODE,))
_SERVING = TestChain("serving", ("test_serving_infer_python.sh", "test_serving.sh"), ("serving_infer",))
_CPP_SERVING = _SERVING._replace(drivers=("test_serving_infer_cpp.sh",))
_CPP = TestChain("C++ inference", ("test_inference_cpp.sh",), ("cpp_infer",))
_INFERENCE = TestChain("inference", ("test_inference_python.sh",), (INFER_MODE,))
_LITE = TestChain("Lite")
_BY_HEADER = {
    "pipeline_infer": _SERVING._replace(drivers=("test_pipeline_infer_python.sh",)),
    "serving.*cpp": _CPP_SERVING,
    "serving": _SERVING,
    "cpp": _CPP,
    "onnx": TestChain("ONNX", ("test_paddle2onnx.sh",), ("paddle2onnx_infer",)),
    "ptq|kl_?quant": PTQ,
    "^=lite": _LITE,
    "benchmark": BENCHMARK,
    "^=(base|amp)_train": TestChain("dynamic-to-static comparison"),
    "^=infer_params": _INFERENCE,
}
_UNKNOWN_CHAIN = "another chain's config"
_USUAL_START = re.compile(r"=+train_params=+\s+model_name:.*\s+python:.*\s+gpu_list:")
_TRAINING_KEYS = {"gpu_list", "trainer", "norm_train"}
_TRAINING_NAME = re.compile(r"train_(\w+_)?infer_python\w*\.txt")
# The file's name tells the chain of a config whose first line is damaged.
_BY_NAME = {
    "serving_cpp": _CPP_SERVING,
    "serving": _SERVING,
    "paddle2onnx": _BY_HEADER["onnx"],
    "ptq": PTQ,
    "infer_python": _INFERENCE,
}


def chain_of(text: str, file: str) -> TestChain | None:
    """Returns the kind of test that a config is for, such as training or serving, or `None` if it is unknown.

    A damaged training config is still recognised, so that its mistakes get reported.
    """
    if _USUAL_START.match(text):
        return TRAINING
    name = os.path.basename(file)
    if not (lines := split_lines(text.lstrip()[:8192])):
        return None
    keys = [line.key for line in lines]
    trains = len(_TRAINING_KEYS.intersection(keys))
    if keys[0] == "=train_params":
        # Post-training quantisation has this header, and no training lines.
        return PTQ if not trains and "infer_quant" in keys else TRAINING
    if "=train_params" not in keys:
        if keys[0] == "runtime_device":
            return _LITE
        for pattern, chain in _BY_HEADER.items() if lines[0].is_header else ():
            if re.search(pattern, keys[0][:100]):
                return _CPP_SERVING if chain is _SERVING and "serving_cpp" in name else chain
    if trains > 1 and trains + ("model_name" in keys) + ("python" in keys) > 3:
        return TRAINING
    if "model_name" not in keys:
        return _CPP if "infer_cpp" in name else None
    if _is_training_header(lines[0].text) or (_TRAINING_NAME.fullmatch(name) and not is_named_for_ptq(name)):
        return TRAINING
    return _CPP if "infer_cpp" in name else next((chain for word, chain in _BY_NAME.items() if word in name), None)


def _is_training_header(line: str) -> bool:
    return edit_distance(line.strip("= ").lower()[:30], "train_params") <= 2


def chain_of_driver(path: str) -> TestChain | None:
    chains = (TRAINING, *_BY_HEADER.values())
    return next((chain for chain in chains if os.path.basename(path) in chain.drivers), None)


def is_mode(word: str) -> bool:
    return any(word in chain.modes for chain in (TRAINING, *_BY_HEADER.values()))


def why_no_dialect(text: str, file: str) -> str | None:
    if not text.strip():
        return "the file is empty"
    if (chain := chain_of(text, file)) is TRAINING:
        return None
    if chain:
        return f"the {chain.name} chain is not supported" + (" without its driver" if chain.drivers else "")
    return _UNKNOWN_CHAIN if split_lines(text.lstrip()[:200])[0].is_header else "not a TIPC config"


def why_not_in_suite(texts: Mapping[str, str], mode: str | None, driver: str | None) -> dict[str, str | None]:
    """Picks the `.txt` files to leave out of a run, and returns the reason for each.

    A run covers one kind of test, chosen by `driver` or else by `mode`. For example, a training run leaves out the
    serving configs. A file that is not a config at all gets the reason `None`.
    """
    chains = {file: chain_of(text, file) for file, text in texts.items()}
    meant = [chain for chain in _BY_HEADER.values() if mode in chain.modes and mode not in TRAINING.modes]
    meant = [chain_of_driver(driver) or TRAINING] if driver else meant or [TRAINING]
    # Another repository's driver may have configs of its own kind.
    takes_any = driver is not None and not chain_of_driver(driver) and TRAINING not in chains.values()
    reasons: dict[str, str | None] = {}
    for file, chain in chains.items():
        if chain is TRAINING and meant == [PTQ] and is_named_for_ptq(file):
            continue
        if chain is TRAINING and meant == [BENCHMARK]:
            if "train_benchmark_params" not in texts[file] and len(texts[file]) < 8000:
                reasons[file] = "no train_benchmark_params"
        elif chain not in meant and not (takes_any and re.match(r"\s*(#.*\s+)*(=|[\w.-]+\s*(:|=(?!=)))", texts[file])):
            reasons[file] = f"the {chain.name} chain" if chain else _why_no_chain(texts[file], file)
    return reasons


def _why_no_chain(text: str, file: str) -> str | None:
    if not text.strip() and _TRAINING_NAME.fullmatch(os.path.basename(file)):
        return "the file is empty"  # This is no error, since PaddleOCR's own suite has such a placeholder.
    return _UNKNOWN_CHAIN if any(line.key == "model_name" for line in split_lines(text)) else None


def is_named_for_ptq(file: str) -> bool:
    """Tells whether a config is for post-training quantisation (PTQ), going by "ptq" in its file name.

    The contents are no help, since PaddleClas's PTQ configs look like training configs.
    """
    return "ptq" in os.path.basename(file).lower()
