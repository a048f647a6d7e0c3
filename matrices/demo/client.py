"""Sends points to serve.py, and says how many it sorted rightly and how fast."""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from statistics import fmean

from train import Sample, rings


def classify(address: str, batch: list[Sample]) -> list[int]:
    connection = HTTPConnection(address, timeout=30)
    connection.request("POST", "/", json.dumps([(x, y) for x, y, _ in batch]))
    return json.load(connection.getresponse())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", required=True, metavar="HOST:PORT")
    parser.add_argument("--points", type=int, default=128)
    parser.add_argument("--batch", type=int, default=1, help="points in each request")
    parser.add_argument("--connections", type=int, default=1, help="requests at once")
    options = parser.parse_args()
    samples = rings(options.points, seed=1)
    batches = [samples[start : start + options.batch] for start in range(0, len(samples), options.batch)]
    began = time.perf_counter()
    with ThreadPoolExecutor(options.connections) as pool:
        classes = [
            each for answer in pool.map(lambda batch: classify(options.server, batch), batches) for each in answer
        ]
    accuracy = fmean(found == label for found, (_, _, label) in zip(classes, samples, strict=True))
    print(f"accuracy={accuracy:.3f} points_per_second={len(samples) / (time.perf_counter() - began):.0f}")


if __name__ == "__main__":
    main()
