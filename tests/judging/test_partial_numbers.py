"""The first part of a longer value is not taken for all of it."""

import pytest

from tipc import Matrix, Step, run


def passes(project, output):
    project.write("out.txt", (output + "\n").encode())
    step = Step(run="cat out.txt", metrics={"x": {"label": "x", "max": 5}})
    return run(Matrix(steps={"s": step})).ok


@pytest.mark.parametrize(
    "value",
    [
        *("[0.1\n 9.0]", "tensor([0.1000,\n 9.0])", "[[0.1], [9.0]]", "tensor([[0.1],\n [nan]])"),
        *("3 of 9", "3 out of 9", "3 /9", "3/ 9", "3%/9%", "3~9", "3 million", "1'200", "1\u202f200"),
        *("2^10", "1.2 x 10^3", "1.2*10**3", "1.#INF", "0.1 NaN", "0.1 (nan)"),
    ],
)
def test_a_part_does_not_pass(project, value):
    assert not passes(project, f"x: {value}")


@pytest.mark.parametrize(
    "output",
    ["x: tensor([[0.1]], device='cuda:0')", "x: [0.1 ms]", "{'x': '0.1'}", "Namespace(x='ce', max_norm=inf)\nx: 0.2"],
)
def test_a_whole_value_passes(project, output):
    assert passes(project, output)
