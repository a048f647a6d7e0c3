"""A network that tells whether a point lies inside a circle, and its settings."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

from paddle import nn


def read_settings() -> dict[str, Any]:
    parser = argparse.ArgumentParser()
    parser.add_argument("-c", type=Path, required=True)
    parser.add_argument("-o", nargs="*", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    return tomllib.loads(options.c.read_text()) | dict(pair.split("=", 1) for pair in options.o)


def build_network(settings: dict[str, Any]) -> nn.Layer:
    return nn.Sequential(nn.Linear(2, settings["hidden_units"]), nn.ReLU(), nn.Linear(settings["hidden_units"], 2))
