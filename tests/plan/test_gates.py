"""A job that comes `after` a step sees all of it, however the jobs are chosen."""

from collections import Counter

import pytest

from tipc import Matrix, Step

AXES = {"a": [1, 2], "b": [1, 2], "c": [1, 2]}


def planned(selection, **steps):
    matrix = Matrix(axes=AXES, steps={"s": Step("x"), "other": Step("x"), **steps})
    return Counter(job.step for job in matrix.plan(**selection))


@pytest.mark.parametrize("selection", [{"steps": "gate"}, {"only": "matrix:gate"}, {"pairwise": True}])
def test_a_selected_gate_brings_its_step_along(selection):
    assert planned(selection, gate=Step("x", after=["s"]))["s"] == 8


def test_a_gate_with_axes_brings_the_jobs_that_have_its_values():
    gate = Step("x", after=["s"], over=["a"])
    assert planned({"steps": "gate", "where": "a == 1"}, gate=gate) == {"s": 4, "gate": 1}


@pytest.mark.parametrize("keys", [{}, {"over": ["a"]}, {"always": True, "junit": "t.xml"}])
def test_a_gate_and_what_needs_it_share_one_shard_with_its_step(keys):
    steps = {"gate": Step("x", after=["s"], **keys), "ship": Step("x", needs=["gate"], over=["b"])}
    first, second = (planned({"shard": (number, 2)}, **steps) for number in (1, 2))
    assert (first["s"], second) == (8, {"other": 8})


def test_a_clean_up_runs_in_every_shard_and_brings_nothing_along():
    clean = Step("x", after=["s"], always=True)
    assert [planned({"shard": (k, 2)}, clean=clean) for k in (1, 2)] == [{"s": 4, "other": 4, "clean": 1}] * 2
    assert planned({"steps": "clean"}, clean=clean) == {"clean": 1}


def test_a_step_with_no_axes_runs_in_each_shard_that_comes_after_it():
    steps = {"lint": Step("x", over=[]), "test": Step("x", after=["lint"], over=["a"])}
    for number in (1, 2):
        assert [job.step for job in Matrix(axes={"a": [1, 2]}, steps=steps).plan(shard=(number, 2))] == ["lint", "test"]
