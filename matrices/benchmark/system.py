"""A trivial system under test for MLPerf LoadGen: it says which of ten prototypes a noisy vector is nearest to."""

import argparse
import ctypes
import json
import math
import random
import struct
from pathlib import Path
from statistics import fmean
from typing import Any

import mlperf_loadgen as loadgen

CLASSES = 10
FEATURES = {"small": 16, "medium": 32, "large": 64}
FORMATS = {"fp32": "f", "fp16": "e"}
LATENCY_BOUND_NS = 5_000_000_000  # loose, so that a busy machine still gives a valid run


class Classifier:
    def __init__(self, model: str, precision: str, batch_size: int) -> None:
        rng, layout = random.Random(0), struct.Struct(f"{FEATURES[model]}{FORMATS[precision]}")
        exact = [[rng.gauss(0, 1) for _ in range(FEATURES[model])] for _ in range(CLASSES)]
        self._prototypes = [layout.unpack(layout.pack(*prototype)) for prototype in exact]
        self._batch_size = batch_size
        self._loaded: dict[int, list[float]] = {}

    def load(self, indices: list[int]) -> None:
        for index in indices:
            rng = random.Random(index)
            self._loaded[index] = [rng.gauss(value, 0.7) for value in self._prototypes[index % CLASSES]]

    def unload(self, indices: list[int]) -> None:
        for index in indices:
            self._loaded.pop(index, None)

    def answer(self, samples: list[Any]) -> None:
        for start in range(0, len(samples), self._batch_size):
            labels = {
                sample.id: ctypes.c_uint8(self._nearest(self._loaded[sample.index]))
                for sample in samples[start : start + self._batch_size]
            }
            responses = [loadgen.QuerySampleResponse(key, ctypes.addressof(label), 1) for key, label in labels.items()]
            loadgen.QuerySamplesComplete(responses)

    def _nearest(self, vector: list[float]) -> int:
        return min(range(CLASSES), key=lambda label: math.dist(vector, self._prototypes[label]))


def settings_for(options: argparse.Namespace) -> Any:
    settings = loadgen.TestSettings()
    settings.scenario = getattr(loadgen.TestScenario, options.scenario)
    settings.mode = getattr(loadgen.TestMode, f"{options.mode.title()}Only")
    settings.min_duration_ms = 0
    settings.min_query_count = options.queries
    settings.multi_stream_samples_per_query = options.batch_size
    settings.single_stream_expected_latency_ns = round(1e9 / options.target_qps)
    settings.server_target_qps = settings.offline_expected_qps = options.target_qps
    settings.server_target_latency_ns = LATENCY_BOUND_NS
    return settings


def report_accuracy(folder: Path) -> None:
    answers = json.loads((folder / "mlperf_log_accuracy.json").read_text())
    accuracy = fmean(int(answer["data"], 16) == answer["qsl_idx"] % CLASSES for answer in answers)
    (folder / "accuracy.txt").write_text(f"{accuracy:.2%} of {len(answers)} answers are right\n")
    print(f"accuracy={accuracy:.4f}")


def report_performance(folder: Path) -> None:
    lines = (folder / "mlperf_log_detail.txt").read_text().splitlines()
    entries = [json.loads(line.removeprefix(":::MLLOG")) for line in lines if '"key": "result_' in line]
    results = {entry["key"]: entry["value"] for entry in entries}
    print(f"{results['result_validity']} latency_ms={results['result_mean_latency_ns'] / 1e6:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["performance", "accuracy"], required=True)
    parser.add_argument("--scenario", choices=loadgen.TestScenario.__members__, required=True)
    parser.add_argument("--model", choices=FEATURES, default="small")
    parser.add_argument("--precision", choices=FORMATS, default="fp32")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--samples", type=int, required=True, help="the size of the data set")
    parser.add_argument("--buffer", type=int, required=True, help="how many samples fit in memory")
    parser.add_argument("--queries", type=int, default=1)
    parser.add_argument("--target-qps", type=float, default=2000)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    logs = loadgen.LogSettings()
    logs.log_output.outdir = str(options.out)
    logs.enable_trace = False
    classifier = Classifier(options.model, options.precision, options.batch_size)
    system = loadgen.ConstructSUT(classifier.answer, lambda: None)
    buffer = min(options.buffer, options.samples)
    library = loadgen.ConstructQSL(options.samples, buffer, classifier.load, classifier.unload)
    loadgen.StartTestWithLogSettings(system, library, settings_for(options), logs)
    loadgen.DestroyQSL(library)
    loadgen.DestroySUT(system)
    (report_accuracy if options.mode == "accuracy" else report_performance)(options.out)


if __name__ == "__main__":
    main()
