"""`tipc ab` and `tipc bisect` on a PyTorch project that is installed in editable mode."""

import json
import subprocess
import sys
import sysconfig
import venv

import pytest
from repositories import commit, git

NET = """
import torch

def build():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, {width}), torch.nn.Tanh(), torch.nn.Linear({inner}, 1))

@torch.no_grad()
def step(net):
    # By hand, since torch.optim takes seconds to load its compiler.
    for weights in net.parameters():
        weights -= {rate} * weights.grad
"""
TRAIN = """
import torch
from tiny import net

model = net.build()
inputs = torch.randn(64, 8)
for _ in range(50):
    model.zero_grad()
    loss = (model(inputs) - inputs[:, :1]).square().mean()
    loss.backward()
    net.step(model)
print(f"loss: {loss.item():.7f}")
"""
MATRIX = """
[steps.train]
run = "venv/bin/python scripts/train.py"
preload = ["torch"]
metrics.loss = { label = "loss", better = "lower" }
"""
PYPROJECT = '[project]\nname = "tiny"\nversion = "1"\n[tool.setuptools]\npackages = ["tiny"]\n'


def net(inner=16, rate=0.1):
    return {"tiny/net.py": NET.format(width=16, inner=inner, rate=rate)}


@pytest.fixture
def first(project):
    """The script is not beside the package, so only the editable install leads to it."""
    files = {"pyproject.toml": PYPROJECT, "tiny/__init__.py": "", "scripts/train.py": TRAIN, "m.toml": MATRIX}
    first = commit(project, files | net())
    venv.create("venv", symlinks=True)
    [site] = project.root.glob("venv/lib/python*/site-packages")
    (site / "torch.pth").write_text(sysconfig.get_path("purelib") + "\n")
    install = "install --quiet --no-index --no-build-isolation --editable ."
    subprocess.run([sys.executable, "-m", "pip", "--python", "venv/bin/python", *install.split()], check=True)
    return first


def test_ab_runs_each_side_with_its_own_package(project, first):
    project.write("tiny/net.py", net(rate=0.001)["tiny/net.py"])
    [worse] = json.loads(project.tipc("ab", "main", "m.toml", "--format", "json", status=1).stdout)["worse"]
    assert (worse["id"], worse["metric"]) == ("m:train", "loss")
    assert worse["new"] > 2 * worse["base"]
    assert git(project, "status", "--short") == "M tiny/net.py"


def test_bisect_finds_a_wrong_shape_past_a_syntax_error(project, first):
    commits = [commit(project, files) for files in ({"tiny/net.py": "def ("}, net(), net(inner=17))]
    words = "bisect", "m:train", "m.toml", "--good", first, "--format", "json"
    found = json.loads(project.tipc(*words, timeout=300).stdout)
    assert found["first_bad"] == commits[2]
    assert "shapes cannot be multiplied" in found["evidence"]
