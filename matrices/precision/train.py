"""Trains a classifier on noisy clusters of points, and saves it for both runtimes, with its held-out data.

usage: train.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from network import CLASSES, FEATURES, new_network

folder = Path(sys.argv[1])
torch.manual_seed(0)
centres = torch.randn(CLASSES, FEATURES)


def draw(size):
    labels = torch.randint(CLASSES, (size,))
    return centres[labels] + 1.5 * torch.randn(size, FEATURES), labels


network = new_network()
optimizer = torch.optim.Adam(network.parameters(), 1e-3)
for step in range(1, 301):
    points, labels = draw(256)
    loss = torch.nn.functional.cross_entropy(network(points), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step: {step}, loss: {loss.item():.4f}")

points, labels = draw(2000)
np.savez(folder / "held_out.npz", points=points.numpy(), labels=labels.numpy())
torch.save(network.state_dict(), folder / "model.pt")
torch.onnx.export(network.eval(), (points,), folder / "model.onnx", input_names=["points"], dynamo=False)
