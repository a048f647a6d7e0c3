"""The same results warm and cold, on real PyTorch and Paddle, and on the Python 3.7 that TIPC_TEST_OLD_PYTHON names."""

import os
import shlex
import subprocess

import pytest
from warm_support import PYTHON, Warm

from tipc import Step

PRELOAD = {"torch": ["torch", "torch._dynamo", "heavy"], "paddle": ["paddle", "heavy"]}
TRAINING = {
    "torch": """
        import sys, torch, heavy
        torch.manual_seed(int(sys.argv[1]))
        if __name__ == "__main__":
            data = torch.utils.data.TensorDataset(torch.randn(64, 256), torch.randn(64, 1))
            model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Dropout(), torch.nn.Linear(256, 1))
            optimizer = torch.optim.Adam(model.parameters())
            for x, y in torch.utils.data.DataLoader(data, 16, True, num_workers=1, multiprocessing_context=sys.argv[2]):
                loss = (model(x) - y).square().mean()
                optimizer.zero_grad(); loss.backward(); optimizer.step()
                print(loss.item())
    """,
    "paddle": """
        import sys, numpy, paddle, heavy
        paddle.seed(int(sys.argv[1])); numpy.random.seed(int(sys.argv[1]))
        data = [(numpy.random.rand(256).astype("f"), numpy.random.rand(1).astype("f")) for _ in range(64)]
        model = paddle.nn.Sequential(paddle.nn.Linear(256, 256), paddle.nn.Dropout(), paddle.nn.Linear(256, 1))
        optimizer = paddle.optimizer.Adam(parameters=model.parameters())
        for x, y in paddle.io.DataLoader(data, batch_size=16, shuffle=True, num_workers=int(sys.argv[2] == "fork")):
            loss = (model(x) - y).square().mean()
            optimizer.clear_grad(); loss.backward(); optimizer.step()
            print(loss.item())
    """,
}
# Each of these is read by compiled code as it is loaded.
SETTINGS = {
    "torch": ("OMP_NUM_THREADS", "torch.get_num_threads()"),
    "paddle": ("FLAGS_call_stack_level", "paddle.get_flags('FLAGS_call_stack_level')"),
}
frameworks = pytest.mark.parametrize("framework", PRELOAD)


@pytest.fixture
def warm(project, monkeypatch):
    return Warm(project, monkeypatch)


@pytest.fixture
def old_python():
    python = os.environ.get("TIPC_TEST_OLD_PYTHON")
    assert python, "set TIPC_TEST_OLD_PYTHON to a Python 3.7"
    check = "import sys, importlib.util as u; assert sys.version_info[:2] == (3, 7) and not u.find_spec('tipc')"
    subprocess.run([python, "-I", "-c", check], check=True)
    return shlex.quote(python)


@frameworks
def test_training_gives_the_same_losses(warm, project, framework):
    project.write("train.py", TRAINING[framework])
    commands = [f"SEED={seed} {PYTHON} train.py {seed} {workers}" for seed, workers in ((1, "fork"), (2, "spawn"))]
    cold = warm.outputs(*commands, preload=())
    assert cold[0] != cold[1] and len(cold[0].splitlines()) >= 4
    assert warm.outputs(*commands * 2, preload=PRELOAD[framework], jobs=2) == cold * 2
    spawned = 2 * (framework == "torch")
    assert (len(warm.importers()), warm.remarks) == (1 + spawned, [])


def test_with_tqdm_the_jobs_of_each_card_share_a_process_and_give_the_same_losses(warm, project):
    show = "import os; assert 'tqdm' in sys.modules; print(os.environ['CUDA_VISIBLE_DEVICES'])"
    project.write("train.py", f"{TRAINING['torch']}    {show}\n")
    steps = [Step(f"SEED={seed} {PYTHON} train.py {seed} fork", gpu_count=1) for seed in (1, 2)]
    cold = [output.splitlines() for output in warm.outputs(*steps, preload=(), gpus="3,5")]
    forked = [output.splitlines() for output in warm.outputs(*steps * 3, preload=PRELOAD["torch"], gpus="3,5")]
    assert cold[0][:-1] != cold[1][:-1] and [lines[:-1] for lines in forked] == [lines[:-1] for lines in cold] * 3
    assert {lines[-1] for lines in forked} == {"3", "5"}
    assert (len(warm.importers()), warm.remarks) == (2, [])


def test_of_all_variables_only_its_own_matter_to_tqdm(warm, project):
    warm.module("import tqdm")
    project.write("job.py", "import heavy; print(heavy.tqdm.tqdm(file=open('/dev/null', 'w')).mininterval)")
    settings = ["FOLD_NUMBER=1", "FOLD_NUMBER=2", "TQDM_MININTERVAL=7"]
    outputs = warm.outputs(*[f"{each} {PYTHON} job.py" for each in settings])
    assert outputs == ["0.1", "0.1", "7.0"] and len(warm.importers()) == 2


@frameworks
def test_each_job_has_its_own_seeds(warm, project, framework):
    warm.module("import numpy; own = numpy.random.default_rng()")
    draws = f"random.random(), numpy.random.rand(), heavy.own.random(), {framework}.rand([1]).item()"
    project.write("draw.py", f"import {framework}, heavy, numpy, random; print({draws})")
    outputs = warm.outputs(*[f"{PYTHON} draw.py"] * 3, preload=PRELOAD[framework])
    assert len({number for output in outputs for number in output.splitlines()[-1].split()}) == 12
    assert (len(warm.importers()), warm.remarks) == (1, [])


@frameworks
def test_seeds_that_an_import_chose_are_kept(warm, project, framework):
    seed = "manual_seed" if framework == "torch" else "seed"
    warm.module(f"import numpy, {framework}; numpy.random.seed(1); {framework}.{seed}(2); {framework}.rand([1])")
    project.write(
        "draw.py", f"import heavy, numpy, {framework}; print(numpy.random.rand(), {framework}.rand([1]).item())"
    )
    cold = warm.outputs(f"{PYTHON} draw.py", preload=())
    assert warm.outputs(*[f"{PYTHON} draw.py"] * 2) == cold * 2 and len(warm.importers()) == 1


@frameworks
def test_a_variable_that_compiled_code_reads(warm, project, framework):
    name, query = SETTINGS[framework]
    project.write("show.py", f"import {framework}; print({query})")
    project.write("set.py", f"import os; os.environ['{name}'] = '2'\nimport {framework}; print({query})")
    steps = [
        Step(f"{PYTHON} {script}.py", env={name: value}) for script, value in (("show", 1), ("show", 2), ("set", 1))
    ]
    cold = warm.outputs(*steps, preload=())
    assert cold[0] != cold[1] == cold[2]
    jobs = warm.run(*steps, preload=framework)
    assert [job.tail.splitlines()[-1] for job in jobs] == [output.splitlines()[-1] for output in cold]
    assert [len(job.warnings) for job in jobs] == [0, 0, 1]
    assert len(warm.remarks) == 2 and all(name in remark for remark in warm.remarks)


def test_a_missing_import_of_a_submodule_fails_as_it_does_cold(warm, project):
    project.write("bad.py", "import torch; torch.distributed.fsdp")
    project.write("good.py", "import torch.distributed.fsdp; torch.distributed.fsdp")
    bad, good = warm.run(f"{PYTHON} bad.py", f"{PYTHON} good.py", preload=PRELOAD["torch"])
    assert (bad.status, good.status, list(good.warnings), warm.remarks) == ("failed", "passed", [], [])


def test_a_job_on_python_3_7_starts_as_a_cold_one(warm, old_python):
    warm.assert_same_start(old_python)


def test_a_job_on_python_3_7_ends_as_a_cold_one(warm, old_python):
    warm.assert_same_endings(old_python)
