"""Real PyTorch ranks under torchrun, of which one misses a barrier. Run this through .ci/offline."""

import sys

import pytest

TRAINING = """
    import os, signal, sys, time, torch, torch.distributed as dist

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 1
        def __getitem__(self, index):
            time.sleep(600)

    def evaluate():
        next(iter(torch.utils.data.DataLoader(Data(), num_workers=1)))

    def synchronise():
        dist.barrier()

    def save(*_):
        open("checkpoint", "w").close()
        os._exit(0)

    if "--saves" in sys.argv:
        signal.signal(signal.SIGTERM, save)
    dist.init_process_group("gloo")
    print("step 2 done")
    open(f"began{dist.get_rank()}", "w").close()
    evaluate() if dist.get_rank() == 1 else synchronise()
"""


@pytest.mark.parametrize(
    ("ranks", "prefix", "options", "saves"),
    [(2, "", "", True), (3, "", "--redirects 2 --log-dir out", False), (3, "PYTHONPATH=. ", "--tee 3", False)],
)
def test_the_rank_that_misses_a_barrier_comes_first(project, ranks, prefix, options, saves):
    project.write("train.py", TRAINING)
    launcher = f"{sys.executable} -m torch.distributed.run --master-port {{{{ job.port }}}} --nproc-per-node {ranks}"
    # It talks until the ranks have begun, however long a busy machine takes over their imports.
    talk = "(until [ -e began1 ]; do echo; sleep 1; done) &"
    command = f"{talk} {prefix}{launcher} {options} train.py{' --saves' * saves}"
    project.write("m.toml", f'steps.s = {{ run = "{command}", silence = 8 }}')
    summary = project.tipc("run", "m.toml", "--out", "run", "-q", status=1, timeout=300).stdout
    odd, waiting, *others = project.finished()["m:s"]["stacks"]
    assert odd["processes"] == ["rank 1"] and waiting["processes"] == ["rank 0", "rank 2"][: ranks - 1]
    assert any(each["processes"][0].endswith("of rank 1") and "in __getitem__" in each["text"] for each in others)
    assert summary.index("step 2 done") < summary.index("rank 1: in evaluate (train.py") < summary.index("synchronise")
    assert "inside barrier" in summary and (project.root / "checkpoint").exists() == saves
