"""Learns whether a point lies inside a circle, with DistributedDataParallel. Start it with torchrun."""

import argparse
import os

import torch
from torch import distributed, nn


def batch(count: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    points = torch.randn(count, 2, device=device)
    return points, (points.norm(dim=1) < 1.2).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--amp", action="store_true")
    options = parser.parse_args()

    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if options.cuda else "cpu")
    if options.cuda:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if options.cuda else "gloo")
    torch.manual_seed(distributed.get_rank())
    network = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2)).to(device)
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(200):
        points, labels = batch(64, device)
        with torch.autocast(device.type, torch.bfloat16, enabled=options.amp):
            loss = nn.functional.cross_entropy(model(points), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    if distributed.get_rank() == 0:
        points, labels = batch(2000, device)
        accuracy = (network(points).argmax(dim=1) == labels).float().mean()
        print(f"processes={distributed.get_world_size()} accuracy={accuracy:.3f}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
