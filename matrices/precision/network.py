"""The model that the precision matrix trains and runs."""

import torch

FEATURES, CLASSES = 32, 10


def new_network():
    return torch.nn.Sequential(
        torch.nn.Linear(FEATURES, 128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, 128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, CLASSES),
    )
