"""usage: on_torch.py fp32|bf16|int8 TRAINED_FOLDER OUT_FOLDER"""

import sys
from pathlib import Path

import torch
from evaluation import evaluate
from network import new_network

precision, trained, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
dtype = torch.bfloat16 if precision == "bf16" else torch.float32
network = new_network().eval()
network.load_state_dict(torch.load(trained / "model.pt"))
network = torch.ao.quantization.quantize_dynamic(network) if precision == "int8" else network.to(dtype)
torch.save(network.state_dict(), out / "model.pt")


@torch.inference_mode()
def predict(points):
    return network(torch.from_numpy(points).to(dtype)).float().numpy()


evaluate(predict, out / "model.pt", trained, out)
