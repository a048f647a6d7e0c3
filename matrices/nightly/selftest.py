"""Checks the trainer that is on PYTHONPATH. Like many such scripts, it prints what is wrong and still exits 0."""

import argparse
import random

import train


def numeric_slope(network: train.Network, samples: list[train.Sample], index: int, nudge: float = 1e-6) -> float:
    moved = train.Network(network.weights.copy(), network.leak)
    moved.weights[index] += nudge
    return (moved.loss(samples) - network.loss(samples)) / nudge


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["gradients", "replicas"])
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    network = train.Network.untrained(8, 0.1, random.Random(0))
    samples = train.rings(8 * options.workers, seed=0)
    if options.check == "gradients":
        found = network.gradient(samples)
        expected = [numeric_slope(network, samples, index) for index in range(len(found))]
    else:
        # One step on equal shares, averaged, is one step on all the samples.
        settings = train.parse_options([f"--workers={options.workers}", f"--batch_size={len(samples)}"])
        found = train.train_replicas(network, samples, settings)
        expected = train.train_one_epoch(network, samples, settings)
    gap = max(abs(one - other) for one, other in zip(found, expected, strict=True))
    print(f"{'OK' if gap < 1e-4 else 'Error'}: the {options.check} of {train.__file__} are off by {gap:.1e}")


if __name__ == "__main__":
    main()
