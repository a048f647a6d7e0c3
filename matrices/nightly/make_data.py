"""Writes two data sets, where a real nightly job would download them."""

import math
import random
import sys
from collections.abc import Callable
from pathlib import Path

BOUNDARIES: dict[str, Callable[[float, float], bool]] = {
    "waves": lambda x, y: y > 0.5 * math.sin(2 * x),
    "squares": lambda x, y: x * y > 0,
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    for name, classify in BOUNDARIES.items():
        points = [(rng.uniform(-2, 2), rng.uniform(-2, 2)) for _ in range(600)]
        (folder / f"{name}.csv").write_text("".join(f"{x:.4f},{y:.4f},{classify(x, y):d}\n" for x, y in points))
        print(f"{name}: {len(points)} points")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
