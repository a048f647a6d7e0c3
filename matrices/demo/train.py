"""Trains a network with one hidden layer to sort points of the plane into two classes. Standard library only."""

import argparse
import json
import math
import random
import struct
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

Sample = tuple[float, float, int]  # x, y, class
Rounding = Callable[[float], float]

HIDDEN_UNITS = {"narrow": 8, "wide": 24}
WEIGHTS_PER_UNIT = 4  # for x, for y, the bias, and towards the output


def to_half(value: float) -> float:
    """The nearest 16-bit float."""
    return struct.unpack("e", struct.pack("e", value))[0]


def rings(count: int, seed: int) -> list[Sample]:
    """Two noisy rings, one inside the other, which no straight line separates."""
    rng = random.Random(seed)
    polar = [(rng.gauss(0.6 + index % 2, 0.2), rng.uniform(0, math.tau), index % 2) for index in range(count)]
    return [(radius * math.cos(angle), radius * math.sin(angle), label) for radius, angle, label in polar]


def read_samples(path: Path) -> list[Sample]:
    rows = (line.split(",") for line in path.read_text().splitlines())
    return [(float(x), float(y), int(label)) for x, y, label in rows]


@dataclass
class Network:
    weights: list[float]  # unit by unit, then the bias of the output
    leak: float  # the slope of the activation below zero

    @classmethod
    def untrained(cls, units: int, leak: float, rng: random.Random) -> "Network":
        return cls([rng.gauss(0, spread) for _ in range(units) for spread in (1, 1, 0.5, 0.1)] + [0.0], leak)

    def forward(self, x: float, y: float) -> tuple[float, list[float]]:
        """The probability of class 1, and the activations that led to it."""
        logit, activations = self.weights[-1], []
        for start in range(0, len(self.weights) - 1, WEIGHTS_PER_UNIT):
            for_x, for_y, bias, outgoing = self.weights[start : start + WEIGHTS_PER_UNIT]
            total = for_x * x + for_y * y + bias
            activations.append(total if total > 0 else self.leak * total)
            logit += outgoing * activations[-1]
        return (1 + math.tanh(logit / 2)) / 2, activations

    def gradient(self, batch: list[Sample]) -> list[float]:
        """Of the batch's loss."""
        assert batch, "an empty batch has no gradient"
        gradient = [0.0] * len(self.weights)
        for x, y, label in batch:
            probability, activations = self.forward(x, y)
            error = (probability - label) / len(batch)
            gradient[-1] += error
            for unit, activation in enumerate(activations):
                start = unit * WEIGHTS_PER_UNIT
                inner_error = error * self.weights[start + 3] * (1 if activation > 0 else self.leak)
                gradient[start] += inner_error * x
                gradient[start + 1] += inner_error * y
                gradient[start + 2] += inner_error
                gradient[start + 3] += error * activation
        return gradient

    def loss(self, samples: list[Sample]) -> float:
        return fmean(-math.log(max(abs(1 - label - self.forward(x, y)[0]), 1e-12)) for x, y, label in samples)

    def accuracy(self, samples: list[Sample]) -> float:
        return fmean((self.forward(x, y)[0] > 0.5) == label for x, y, label in samples)


class Momentum:
    def __init__(self, size: int, rounded: Rounding) -> None:
        self.rounded, self.velocity = rounded, [0.0] * size

    def change(self, index: int, slope: float) -> float:
        self.velocity[index] = self.rounded(0.8 * self.velocity[index] + slope)
        return -0.1 * self.velocity[index]


class Adam:
    """Breaks in half precision, as Adam is known to: epsilon rounds to zero, and so do small squared gradients."""

    def __init__(self, size: int, rounded: Rounding) -> None:
        self.rounded, self.mean, self.square = rounded, [0.0] * size, [0.0] * size
        self.epsilon = rounded(1e-8)

    def change(self, index: int, slope: float) -> float:
        self.mean[index] = self.rounded(0.9 * self.mean[index] + 0.1 * slope)
        self.square[index] = self.rounded(0.99 * self.square[index] + 0.01 * slope**2)
        return -0.02 * self.mean[index] / (math.sqrt(self.square[index]) + self.epsilon)


OPTIMIZERS = {"sgd": Momentum, "adam": Adam}


def train_one_epoch(network: Network, samples: list[Sample], options: argparse.Namespace) -> list[float]:
    """Returns the new weights. The optimizer starts afresh, so that replicas have only weights to agree on."""
    rounded: Rounding = to_half if options.amp else float
    replica = Network(network.weights, network.leak)
    optimizer = OPTIMIZERS[options.optimizer](len(replica.weights), rounded)
    for start in range(0, len(samples), options.batch_size):
        gradient = replica.gradient(samples[start : start + options.batch_size])
        changes = [optimizer.change(index, rounded(slope)) for index, slope in enumerate(gradient)]
        replica.weights = [rounded(weight + change) for weight, change in zip(replica.weights, changes, strict=True)]
    return replica.weights


def train_replicas(network: Network, samples: list[Sample], options: argparse.Namespace) -> list[float]:
    """Data parallelism: each process trains on its share of the samples, and their weights are averaged."""
    from multiprocessing import Pool  # slow to import, and most jobs have one worker

    shares = [(network, samples[rank :: options.workers], options) for rank in range(options.workers)]
    with Pool(options.workers) as pool:
        return [fmean(values) for values in zip(*pool.starmap(train_one_epoch, shares), strict=True)]


def boolean(text: str) -> bool:
    return bool(["False", "True"].index(text))


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--batch_size", type=int, default=8)
    parser.add_argument("--model_type", choices=HIDDEN_UNITS, default="narrow")
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="sgd")
    parser.add_argument("--amp", type=boolean, default=False, help="True trains with 16-bit floats")
    parser.add_argument("--use_custom_relu", type=boolean, default=False, help="True lets the activation leak")
    parser.add_argument("--workers", type=int, default=1, help="processes to share the samples between")
    parser.add_argument("--data", type=Path, help="lines of x,y,class (default: two rings)")
    parser.add_argument("--save", type=Path, help="the file for the trained model")
    return parser.parse_args(arguments)


def main() -> None:
    options = parse_options()
    rng = random.Random(0)
    samples = read_samples(options.data) if options.data else rings(400, seed=0)
    held_out, training = samples[: len(samples) // 4], samples[len(samples) // 4 :]
    network = Network.untrained(HIDDEN_UNITS[options.model_type], 0.1 if options.use_custom_relu else 0.0, rng)
    for epoch in range(1, options.epochs + 1):
        rng.shuffle(training)
        network.weights = (train_replicas if options.workers > 1 else train_one_epoch)(network, training, options)
        if epoch % math.ceil(options.epochs / 3) == 0:
            print(f"epoch {epoch}: loss={network.loss(training):.4f}")
    print(f"accuracy={network.accuracy(held_out):.3f} on {len(held_out)} held-out points")
    if options.save:
        options.save.parent.mkdir(parents=True, exist_ok=True)
        options.save.write_text(json.dumps(asdict(network)))


if __name__ == "__main__":
    main()
