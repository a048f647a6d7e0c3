"""Sums the gradients of an embedding table over MPI ranks, each of which owns a slice of the table.

With ALL2ALL=1 a rank receives only its slice; otherwise all ranks sum the whole table.
Open MPI is called through ctypes, so there is nothing to compile or install.
"""

import argparse
import ctypes
import os
import random
import time
from array import array
from pathlib import Path

ROWS_PER_RANK = 32
LOOKUPS = 128
STEPS = 20


class World:
    def __init__(self) -> None:
        self._mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
        self._world, self._double, self._sum = (
            ctypes.byref(ctypes.c_char.in_dll(self._mpi, f"ompi_mpi_{name}"))
            for name in ("comm_world", "double", "op_sum")
        )
        rank, size = ctypes.c_int(), ctypes.c_int()
        self._mpi.MPI_Init(None, None)
        self._mpi.MPI_Comm_rank(self._world, ctypes.byref(rank))
        self._mpi.MPI_Comm_size(self._world, ctypes.byref(size))
        self.rank, self.size = rank.value, size.value

    def all_reduce(self, values: list[float]) -> list[float]:
        buffer = ctypes.c_double * len(values)
        received = buffer()
        self._mpi.MPI_Allreduce(buffer(*values), received, len(values), self._double, self._sum, self._world)
        return list(received)

    def all_to_all(self, values: list[float]) -> list[float]:
        buffer, each = ctypes.c_double * len(values), len(values) // self.size
        received = buffer()
        self._mpi.MPI_Alltoall(buffer(*values), each, self._double, received, each, self._double, self._world)
        return list(received)

    def close(self) -> None:
        self._mpi.MPI_Finalize()


def local_gradient(rank: int, ranks: int, dim: int, repeats: float) -> list[float]:
    """Whole numbers, so that the order of summing cannot matter."""
    rng, row = random.Random(rank), 0
    gradient = [0.0] * (ranks * ROWS_PER_RANK * dim)
    for _ in range(LOOKUPS):
        row = row if rng.random() < repeats else rng.randrange(ranks * ROWS_PER_RANK)
        for column in range(dim):
            gradient[row * dim + column] += rng.randint(-9, 9)
    return gradient


def summed_slice(world: World, gradient: list[float]) -> list[float]:
    length = len(gradient) // world.size
    if os.environ.get("ALL2ALL") == "1":
        received = world.all_to_all(gradient)
        return [sum(received[index::length]) for index in range(length)]
    return world.all_reduce(gradient)[world.rank * length :][:length]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, default=8)
    parser.add_argument("--repeats", type=float, default=0.5, help="the share of look-ups that repeat the last row")
    parser.add_argument("--warm-up", type=int, default=0, help="steps before the clock starts")
    parser.add_argument("--pause", type=float, default=0, help="seconds between steps")
    parser.add_argument("--dump", required=True, help="the start of the file name for each rank's slice")
    options = parser.parse_args()

    world = World()
    gradients = [local_gradient(rank, world.size, options.dim, options.repeats) for rank in range(world.size)]
    for _ in range(options.warm_up):
        summed_slice(world, gradients[world.rank])
    started = time.perf_counter()
    for _ in range(STEPS):
        found = summed_slice(world, gradients[world.rank])
        time.sleep(options.pause)
    rate = STEPS / (time.perf_counter() - started)
    Path(f"{options.dump}.{world.rank}").write_bytes(array("d", found))

    expected = [sum(values) for values in zip(*gradients, strict=True)][world.rank * len(found) :][: len(found)]
    [wrong] = world.all_reduce([sum(one != other for one, other in zip(found, expected, strict=True))])
    if world.rank == 0:
        print(f"ranks={world.size} ALL2ALL={os.environ.get('ALL2ALL')} wrong={wrong:.0f} steps_per_second={rate:.1f}")
    world.close()


if __name__ == "__main__":
    main()
