"""Loss curves of real PyTorch: bf16 against fp32, and both against their golden files."""

import json
import sys

TRAIN = """
    import csv, os, sys
    import torch

    precision, folder = sys.argv[1], sys.argv[2] + "/lightning_logs/version_0"
    torch.manual_seed(0)
    torch.set_num_threads(1)
    points = torch.randn(512, 16)
    targets = points @ torch.randn(16, 1) / 4 + torch.randn(512, 1) / 2
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    os.makedirs(folder)
    with open(folder + "/metrics.csv", "w", newline="") as file:
        # As in Lightning's CSVLogger, a row has only what was logged together.
        log = csv.DictWriter(file, ["epoch", "step", "train_loss", "val_loss"])
        log.writeheader()
        for step in range(1, 61):
            is_spoilt = step == 37 and os.environ.get("SPOIL") in (precision, "both")
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                loss = torch.nn.functional.mse_loss(model(points), targets.flip(0) if is_spoilt else targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"step {step} loss: {loss.item():.5f}")
            log.writerow({"epoch": step // 20, "step": step, "train_loss": loss.item()})
            if step % 20 == 0:
                val_loss = torch.nn.functional.mse_loss(model(points), targets).item()
                log.writerow({"epoch": step // 20, "step": step, "val_loss": val_loss})
"""
MATRIX = """
    [axes]
    precision = ["fp32", "bf16"]

    [vars]
    python = "python3"
    table = "{{ job.dir }}/lightning_logs/version_*/metrics.csv"

    [steps.train]
    run = "{{ python }} train.py {{ precision }} {{ job.dir }}"
    against = { precision = "fp32" }
    golden = "golden/{{ precision }}.json"
    metrics.printed = { label = "loss", take = "curve", within = "2%" }
    metrics.logged = { file = "{{ table }}", key = "train_loss", take = "curve", within = "2%" }
    metrics.final = { file = "{{ table }}", key = "val_loss", within = "2%" }
"""


def test_a_spike_that_recovers_fails_against_the_reference_and_the_golden_file(project):
    project.write("train.py", TRAIN), project.write("m.toml", MATRIX)

    def reasons(*options, status=0, spoil=""):
        words = "run", "m.toml", "--python", sys.executable, "-j", 2, *options
        project.tipc(*words, status=status, env={"SPOIL": spoil}, timeout=600)
        return [job["reason"] for job in json.loads(project.tipc("report", "--format", "json").stdout)["jobs"]]

    reasons("--update-golden")
    fp32, bf16 = (json.loads(project.read(f"golden/{name}.json")) for name in ("fp32", "bf16"))
    assert len(fp32["printed"]) == len(bf16["logged"]) == 60
    assert fp32["logged"] != bf16["logged"]  # or autocast did nothing
    assert reasons() == ["", ""]

    # The last value has recovered, so only the curves can tell.
    _, variant = reasons("--update-golden", status=1, spoil="bf16")
    assert "printed at point 37" in variant
    assert "logged at point 37" in variant
    assert "of precision=fp32" in variant
    assert "final" not in variant
    assert json.loads(project.read("golden/bf16.json")) == bf16

    for name, reason in zip(("fp32", "bf16"), reasons(status=1, spoil="both"), strict=True):
        assert "printed at point 37" in reason
        assert f"of golden/{name}.json" in reason
