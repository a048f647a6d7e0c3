"""Runs a model that train.py saved on points that it has not seen."""

import argparse
import json
from pathlib import Path

from train import Network, rings


def quantised(weights: list[float]) -> list[float]:
    step = max(map(abs, weights)) / 127
    return [round(weight / step) * step for weight in weights]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--precision", choices=["float", "int8"], default="float")
    options = parser.parse_args()
    network = Network(**json.loads(options.model.read_text()))
    if options.precision == "int8":
        network.weights = quantised(network.weights)
    samples = rings(1000, seed=1)
    print(f"accuracy={network.accuracy(samples):.3f} loss={network.loss(samples):.4f} on {len(samples)} new points")


if __name__ == "__main__":
    main()
