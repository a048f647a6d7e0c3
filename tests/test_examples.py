"""The matrices in matrices/ that need nothing but Python."""

import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY

import tipc

MATRICES = REPOSITORY / "matrices"
FILES = sorted(
    str(path.relative_to(REPOSITORY)) for pattern in ("**/*.toml", "**/*.txt") for path in MATRICES.glob(pattern)
)


@pytest.fixture
def examples(project, monkeypatch):
    for name in ("NUM_GPUS", "RELEASE", "WHEELS", "WITH_CLUSTER", "PYTHON_VERSIONS"):
        monkeypatch.delenv(name, raising=False)
    shutil.copytree(MATRICES, project.root / "matrices", ignore=shutil.ignore_patterns("__pycache__"))
    return project


@pytest.fixture
def wheels(examples):
    subprocess.run([sys.executable, "matrices/install/make_wheels.py", "2.10"], check=True)
    return examples.root / "output/wheels"


def run(examples, *arguments, **options):
    return examples.tipc("run", *arguments, "--python", sys.executable, "--out", "run", **options)


def jobs_of(examples, step):
    return [job for job in examples.finished().values() if job["step"] == step]


def statuses_of(examples, step):
    return [job["status"] for job in jobs_of(examples, step)]


def output_of(examples, job):
    return examples.read(f"run/{job['log']}")


def files_outside_output(examples):
    paths = (path.relative_to(examples.root) for path in examples.root.rglob("*") if path.is_file())
    return {path for path in paths if path.parts[0] not in ("output", "run", ".tipc")}


def test_every_matrix_passes_a_strict_check(examples):
    done = examples.tipc("check", "--strict", "matrices")
    assert "passed over 1 file (included by others): matrices/zoo/common.toml" in done.stderr
    assert f"{len(FILES) - 1} files" in done.stderr


@pytest.mark.parametrize("file", FILES)
def test_every_matrix_plans_in_each_of_its_modes(examples, file):
    matrix = tipc.load(file)
    for mode in matrix.modes or [None]:
        assert list(matrix.plan(mode))


def test_the_legacy_demo_learns_and_each_setting_changes_the_result(examples):
    run(examples, "matrices/demo/matrix.txt", "lite_train_lite_infer", "-j", 2)

    outputs = [output_of(examples, job) for job in jobs_of(examples, "train")]
    assert len(set(outputs)) == 8
    assert all(float(output.split("accuracy=")[1].split()[0]) > 0.9 for output in outputs)
    assert examples.read("test_tipc/extra_output/results_python.log").count("Run successfully") == 8


def test_the_toml_demo_trains_and_infers(examples):
    before = files_outside_output(examples)
    run(examples, "matrices/demo/matrix.toml", "-j", 2)

    assert statuses_of(examples, "train") == ["passed"] * 4
    assert statuses_of(examples, "infer") == ["passed"] * 8
    assert files_outside_output(examples) == before


def test_an_untrained_model_fails_the_demo_although_it_exits_0(examples):
    run(examples, "matrices/demo/matrix.toml", "--set", "epochs=0", status=1)

    assert {(job["status"], job["exit_code"]) for job in jobs_of(examples, "train")} == {("failed", 0)}
    assert statuses_of(examples, "infer") == ["blocked"] * 8


def test_only_adam_in_half_precision_breaks_the_failing_demo(examples):
    run(examples, "matrices/demo/failing.toml", "--gpus", "0,1,2,3", status=1)

    assert len(examples.finished()) == 32
    for job in examples.finished().values():
        broken = job["params"]["optimizer"] == "adam" and job["params"]["amp"]
        assert job["status"] == ({"train": "failed", "infer": "blocked"}[job["step"]] if broken else "passed")
        if job["status"] == "failed":
            assert "ZeroDivisionError" in output_of(examples, job)


def test_the_nightly_gate_passes_and_its_builds_take_turns(examples):
    before = files_outside_output(examples)
    run(examples, "matrices/nightly.toml", "-j", 4)

    jobs = list(examples.finished().values())
    assert [job["step"] for job in jobs if job["status"] != "passed"] == ["half_precision_adam"]
    assert [job["step"] for job in jobs[-2:]] == ["build_optimised", "multi_card"]
    assert [job["metrics"]["accuracy"] >= 0.9 for job in jobs_of(examples, "accuracy")] == [True] * 3
    assert "trainer.zip" in output_of(examples, jobs[-1])
    assert files_outside_output(examples) == before


def test_the_nightly_gate_takes_its_card_count_from_the_environment(examples):
    last = examples.plan("matrices/nightly.toml", env={"NUM_GPUS": "2"})[-1]

    assert last["env"]["CUDA_VISIBLE_DEVICES"] == "0,1"
    assert last["command"].endswith("--workers=2")


def test_the_nightly_gate_catches_a_wrong_gradient_that_crashes_nothing(examples):
    trainer = "matrices/demo/train.py"
    examples.write(trainer, examples.read(trainer).replace("(probability - label)", "(0.5 - probability)"))
    run(examples, "matrices/nightly.toml", status=1)

    selftests = {job["params"]["check"]: (job["status"], job["exit_code"]) for job in jobs_of(examples, "selftest")}
    assert selftests == {"gradients": ("failed", 0), "replicas": ("passed", 0)}
    assert [(job["status"], job["exit_code"]) for job in jobs_of(examples, "accuracy")] == [("failed", 0)] * 3
    assert statuses_of(examples, "build_optimised") == ["passed"]


def test_a_broken_nightly_build_blocks_its_tests(examples):
    examples.write("matrices/demo/train.py", "def broken(:")
    run(examples, "matrices/nightly.toml", status=1)

    outcomes = {job["step"]: job["status"] for job in examples.finished().values() if job["status"] != "blocked"}
    assert outcomes == {"build": "failed", "data": "passed", "build_optimised": "failed"}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({}, "set RELEASE to 2.2 or later"),
        ({"RELEASE": "2.1.9"}, "set RELEASE to 2.2 or later"),
        ({"RELEASE": "2.10", "PYTHON_VERSIONS": "3.11 3.8"}, "no wheel for Python 3.8"),
        ({"RELEASE": "2.10", "WHEELS": "elsewhere"}, "elsewhere lacks the toolkit"),
    ],
)
def test_the_install_matrix_starts_nothing_unless_its_preconditions_hold(examples, wheels, env, message):
    assert message in run(examples, "matrices/install.toml", env=env, status=2).stderr
    assert not (examples.root / "output/install").exists()


def test_each_python_gets_the_wheel_with_its_tag(examples):
    env = {"RELEASE": "2.3-rc1", "PYTHON_VERSIONS": "3.12 3.14"}
    jobs = [job for job in examples.plan("matrices/install.toml", env=env) if job["step"] == "framework"]

    assert [job["command"].split("/ringkit-")[1].split("-linux")[0] for job in jobs] == [
        "2.3rc1-cp312-cp312",
        "2.3rc1-cp314-cp314",
    ]


def test_torchrun_gets_a_process_for_each_card_and_a_port_of_its_own(examples):
    commands = {job["params"]["gpu"]: job["command"].split() for job in examples.plan("matrices/torchrun.toml")}

    for gpu, processes in {"-1": 2, "0": 1, "0,1": 2}.items():
        assert {f"--nproc-per-node={processes}", "--master-port=@job.port@"} <= set(commands[gpu])
        assert ("--cuda" in commands[gpu]) == (gpu != "-1")


@pytest.mark.parametrize("jobs", [1, 4])
def test_each_served_model_answers_its_own_clients(examples, jobs):
    run(examples, "matrices/serving.toml", "-j", jobs)
    assert statuses_of(examples, "server") + statuses_of(examples, "client") == ["passed"] * 10
    ports = {(job["params"]["optimizer"], job["command"].split()[3]) for job in jobs_of(examples, "client")}
    assert len(ports) == 2
