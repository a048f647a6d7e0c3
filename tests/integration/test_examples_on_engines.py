"""The example sweeps under Open MPI, MLPerf LoadGen and pip. Run these through .ci/offline."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY

ONE_BENCHMARK = {"BENCH_SCENARIOS": "Offline", "BENCH_BATCH_SIZES": "2"}
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def examples(project, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("BENCH_", "MPI_", "WHEELS", "WITH_CLUSTER"))]:
        monkeypatch.delenv(name)
    # Making a network namespace takes root, which mpirun accepts only when told twice.
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    shutil.copytree(REPOSITORY / "matrices", project.root / "matrices")
    return project


def run(examples, *arguments, out="run", **options):
    """Returns what tipc printed, and the finished jobs of each step."""
    done = examples.tipc("run", *arguments, "--python", sys.executable, "--out", out, **options)
    steps = {}
    for job in examples.finished(out).values():
        steps.setdefault(job["step"], []).append(job)
    return done.stdout + done.stderr, steps


def outcomes(jobs):
    return [(job["status"], job["exit_code"]) for job in jobs]


def test_the_mpi_sweep_keeps_a_log_per_combination_and_removes_only_its_scratch(examples):
    examples.write("output/mpi/notes.txt", "not the sweep's")
    _, steps = run(examples, "matrices/mpi.toml")

    assert outcomes(steps["exchange"]) == [("passed", 0)] * 8
    left = {path.name for path in (examples.root / "output/mpi").iterdir()}
    for job in steps["exchange"]:
        log = "np_{ranks}_dim_{dim}_repeats_0.5_all2all_{all2all}_warm_2_pause_0.log".format(**job["params"])
        assert "ranks={ranks} ALL2ALL={all2all} wrong=0".format(**job["params"]) in examples.read(f"output/mpi/{log}")
        assert job["metrics"]["steps_per_second"] is not None
        left.remove(log)
    assert left == {"notes.txt"}


def test_a_wrong_sum_fails_the_mpi_sweep_which_still_cleans_up(examples):
    program = "matrices/mpi/exchange.py"
    examples.write(program, examples.read(program).replace("sum(received[index::length])", "received[index]"))
    _, steps = run(examples, "matrices/mpi.toml", "--set", "dim=8", "--fail-fast", env={"MPI_RANKS": "3"}, status=1)

    assert outcomes(steps["exchange"]) == [("passed", 0), ("failed", 0)]
    assert outcomes(steps["clean_up"]) == [("passed", 0)]
    assert not (examples.root / "output/mpi/scratch").exists()


def test_loadgen_measures_each_scenario_and_its_summary_is_shown(examples):
    printed, steps = run(examples, "matrices/benchmark.toml", "performance")

    assert outcomes(steps["measure"]) == [("passed", 0)] * 8
    assert printed.count("MLPerf Results Summary") == 8
    for job in steps["measure"]:
        scenario, batch_size = job["params"]["scenario"], job["params"]["batch_size"]
        record = f"output/benchmark/classification.small.fp32.{scenario.lower()}.performance.batch_{batch_size}.txt"
        assert f"Scenario : {scenario}" in examples.read(record)
        assert job["metrics"]["latency_ms"] is not None


@pytest.mark.parametrize(
    ("mode", "env", "expected"),
    [
        ("accuracy", {}, "of 400 answers are right"),
        ("accuracy", {"BENCH_TASK": "detection"}, "of 800 answers are right"),
        ("accuracy", {"BENCH_SAMPLES": "120"}, "of 120 answers are right"),
        ("performance", {"BENCH_TASK": "detection", "BENCH_MODEL": "large"}, "performance_sample_count : 50\n"),
        ("performance", {"BENCH_TASK": "detection", "BENCH_MODEL": "medium"}, "performance_sample_count : 100\n"),
    ],
)
def test_derived_sizes_reach_loadgen(examples, mode, env, expected):
    printed, _ = run(examples, "matrices/benchmark.toml", mode, env=ONE_BENCHMARK | env)

    assert expected in printed


def test_a_run_that_loadgen_calls_invalid_fails(examples):
    too_few_queries = {"BENCH_SCENARIOS": "SingleStream", "BENCH_BATCH_SIZES": "1", "BENCH_QUERIES": "5"}
    _, steps = run(examples, "matrices/benchmark.toml", "performance", env=too_few_queries, status=1)

    assert outcomes(steps["measure"]) == [("failed", 0)]


def test_only_a_benchmark_that_passed_its_gate_is_skipped_as_done(examples):
    def measure(out, *arguments, skip_done="true", status=0):
        env = ONE_BENCHMARK | {"BENCH_SKIP_DONE": skip_done}
        _, steps = run(examples, "matrices/benchmark.toml", "performance", *arguments, out=out, env=env, status=status)
        return [job["status"] for job in steps["measure"]]

    assert measure("too-slow", "--set", "max_latency_ms=0", status=1) == ["failed"]
    assert measure("first") == ["passed"]
    assert measure("second") == ["skipped"]
    assert measure("forced", skip_done="false") == ["passed"]


def test_a_system_that_answers_wrongly_fails_the_accuracy_mode(examples):
    program = "matrices/benchmark/system.py"
    examples.write(program, examples.read(program).replace("min(range(CLASSES)", "max(range(CLASSES)"))
    _, steps = run(examples, "matrices/benchmark.toml", "accuracy", env=ONE_BENCHMARK, status=1)

    assert outcomes(steps["measure"]) == [("failed", 0)]
    assert steps["measure"][0]["metrics"]["accuracy"] < 0.5


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"BENCH_SCENARIOS": "Offline Online"}, "LoadGen has no Online"),
        ({"BENCH_TASK": "speech"}, "BENCH_TASK must be"),
    ],
)
def test_an_unknown_scenario_or_task_starts_nothing(examples, env, message):
    assert message in examples.tipc("run", "matrices/benchmark.toml", "performance", env=env, status=2).stderr
    assert not (examples.root / "output").exists()


def test_the_words_of_the_docker_wrapper(examples):
    """No Docker engine is involved: a stand-in records its arguments, and runs what follows the image."""
    stand_in = f"""
        #!{sys.executable}
        import json, os, pathlib, sys
        start = sys.argv.index("bench:1") + 1
        pathlib.Path("docker.json").write_text(json.dumps(sys.argv[1:start]))
        os.execv(sys.argv[start], sys.argv[start:])
    """
    examples.write("bin/docker", stand_in).chmod(0o755)
    env = ONE_BENCHMARK | {"BENCH_IMAGE": "bench:1", "PATH": f"{examples.root}/bin:{os.environ['PATH']}"}
    _, steps = run(examples, "matrices/benchmark.toml", "performance", env=env)

    assert outcomes(steps["measure"]) == [("passed", 0)]
    assert json.loads(examples.read("docker.json")) == [
        *("run", "--rm", "--gpus", "all", "--user", f"{os.getuid()}:{os.getgid()}"),
        *("--env-file", "matrices/benchmark/docker.env", "--volume", f"{examples.root}:/project"),
        *("--workdir", "/project", "bench:1"),
    ]


@pytest.fixture
def wheels(examples):
    subprocess.run([sys.executable, "matrices/install/make_wheels.py", "2.10"], check=True)
    return examples.root / "output/wheels"


def files_outside_output(examples):
    paths = (path.relative_to(examples.root) for path in examples.root.rglob("*") if path.is_file())
    return {path for path in paths if path.parts[0] not in ("output", "run", ".tipc")}


def test_the_install_matrix_installs_into_an_environment_that_it_removes(examples, wheels):
    before = files_outside_output(examples)
    env = {"RELEASE": "2.10", "PYTHON_VERSIONS": THIS_PYTHON, "WITH_CLUSTER": "true"}
    _, steps = run(examples, "matrices/install.toml", env=env)

    [verify] = steps["verify"]
    report = examples.read(f"run/{verify['log']}")
    assert f"output/install/venv-{THIS_PYTHON}/" in report
    assert "ringkit-2.10-" in report
    assert "ringkit_cluster==1.0" in report.replace("ringkit-cluster", "ringkit_cluster")
    assert list((examples.root / "output/install").iterdir()) == []
    assert files_outside_output(examples) == before


def test_the_install_matrix_cleans_up_after_a_release_that_has_no_wheel(examples, wheels):
    built = set(wheels.iterdir())
    env = {"RELEASE": "3.0", "PYTHON_VERSIONS": THIS_PYTHON}
    _, steps = run(examples, "matrices/install.toml", "--fail-fast", env=env, status=1)

    assert [job["status"] for job in steps["toolkit"] + steps["framework"]] == ["passed", "failed"]
    assert "cluster" not in steps
    assert list((examples.root / "output/install").iterdir()) == []
    assert set(wheels.iterdir()) == built
