"""Runs a model on the held-out data, and writes down its answers, its accuracy and its speed."""

import json
import time

import numpy as np


def evaluate(predict, model_file, trained, out):
    data = np.load(trained / "held_out.npz")
    points, labels = data["points"], data["labels"]
    print(f"model_kb: {model_file.stat().st_size / 1024:.1f}")
    for number in range(12):
        began = time.perf_counter()
        logits = predict(points)
        print(f"pass: {number}, ips: {len(points) / (time.perf_counter() - began):.0f} points/s")
    np.save(out / "logits.npy", logits)
    (out / "metrics.json").write_text(json.dumps({"eval": {"top1": (logits.argmax(1) == labels).mean()}}))
