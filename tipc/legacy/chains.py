"""Tells which of TIPC's chains a `.txt` file of a Paddle repository is for, if any."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from tipc.legacy.config import INFER_MODE, TRAINING_MODES
from tipc.legacy.lines import split_lines


class TestChain(NamedTuple):
    name: str
    drivers: tuple[str, ...] = ()  # the usual names of its script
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
_USUAL_START = re.compile(r"=+train_params=+\s+model_name:.*\s+python:.*\s+gpu_list:")
_TRAINING_KEYS = {"gpu_list", "trainer", "norm_train"}


def chain_of(text: str, file: str) -> TestChain | None:
    """A training config is one even where it is broken."""
    if _USUAL_START.match(text):
        return TRAINING
    if not (lines := split_lines(text.lstrip()[:8192])):
        return None
    keys, name = [line.key for line in lines], os.path.basename(file)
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
    if trains > 1 and "model_name" in keys and "python" in keys:
        return TRAINING
    return _CPP if "infer_cpp" in name else _INFERENCE if "infer_python" in name and "model_name" in keys else None


def chain_of_driver(path: str) -> TestChain | None:
    chains = (TRAINING, *_BY_HEADER.values())
    return next((chain for chain in chains if os.path.basename(path) in chain.drivers), None)


def is_mode(word: str) -> bool:
    return any(word in chain.modes for chain in (TRAINING, *_BY_HEADER.values()))


def why_no_dialect(text: str, file: str) -> str | None:
    if (chain := chain_of(text, file)) is TRAINING:
        return None
    if chain:
        return f"the {chain.name} chain is not supported" + (" without its driver" if chain.drivers else "")
    lines = split_lines(text.lstrip()[:200])
    return "the file is empty" if not lines else "another chain's config" if lines[0].is_header else "not a TIPC config"


def why_not_in_suite(texts: Mapping[str, str], mode: str | None, driver: str | None) -> dict[str, str]:
    """The reasons to pass over some of a folder's files. The driver or the mode says which chain is meant."""
    chains = {file: chain_of(text, file) for file, text in texts.items()}
    meant = [chain for chain in _BY_HEADER.values() if mode in chain.modes and mode not in TRAINING.modes]
    meant = [chain_of_driver(driver) or TRAINING] if driver else meant or [TRAINING]
    # Another repository's driver may have configs of its own kind.
    takes_any = driver is not None and not chain_of_driver(driver) and TRAINING not in chains.values()
    reasons = {}
    for file, chain in chains.items():
        if chain is TRAINING and meant == [PTQ] and is_named_for_ptq(file):
            continue
        if chain is TRAINING and meant == [BENCHMARK]:
            if "train_benchmark_params" not in texts[file] and len(texts[file]) < 8000:
                reasons[file] = "no train_benchmark_params"
        elif chain not in meant and not (takes_any and re.match(r"\s*(#.*\s+)*(=|[\w.-]+\s*(:|=(?!=)))", texts[file])):
            reasons[file] = f"the {chain.name} chain" if chain else why_no_dialect(texts[file], file) or ""
    return reasons


def is_named_for_ptq(file: str) -> bool:
    """PaddleClas's configs for it look like those for training."""
    return "ptq" in os.path.basename(file).lower()
