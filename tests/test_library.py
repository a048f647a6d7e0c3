import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tipc
from tipc import Matrix, Step
from tipc.model.values import TypedFloat


def test_importing_and_running_print_nothing_and_load_no_command_line(project):
    program = """
        import sys, tipc
        assert tipc.run(tipc.Matrix(steps={"s": tipc.Step("echo noise")})).ok
        assert not [name for name in sys.modules if name.startswith(("tipc.cli", "click", "rich", "ray"))]
    """
    done = subprocess.run([sys.executable, project.write("program.py", program)], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_public_names():
    assert all(getattr(tipc, name) for name in tipc.__all__)
    assert (Path(tipc.__file__).parent / "py.typed").exists()


def test_a_matrix_built_in_code_plans_as_its_toml_does(project):
    project.write(
        "m.toml", '[vars]\ndata = "a/b"\n[axes]\nn = [1, 2]\n[steps.s]\nover = ["n"]\nrun = "ls {{ data }} {{ n }}"'
    )
    built = Matrix(
        "m", vars={"data": Path("a/b")}, axes={"n": (1, 2)}, steps={"s": Step("ls {{ data }} {{ n }}", over=("n",))}
    )
    assert [(job.id, job.command) for job in built.plan()] == [
        (job.id, job.command) for job in tipc.load("m.toml").plan()
    ]


def test_a_matrix_built_in_code_is_checked():
    with pytest.raises(tipc.MatrixError, match="did you mean 'size'") as caught:
        Matrix(axes={"size": [1]}, steps={"s": Step("echo {{ siez }}")})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_several_matrices_run_together_from_any_thread(project):
    matrices = [Matrix(name, steps={"s": Step(name)}) for name in ("true", "false")]
    with ThreadPoolExecutor() as pool:
        results = pool.submit(tipc.run, matrices, jobs=2).result()
    assert (results.ok, [job.id for job in results.failed]) == (False, ["false:s"])
    assert isinstance(results, tipc.Results)
    with pytest.raises(tipc.TipcError, match="the same ids"):
        tipc.run(matrices * 2)


def test_a_number_keeps_its_spelling_in_a_pickle():
    assert repr(pickle.loads(pickle.dumps(TypedFloat("3.10")))) == "3.10"
