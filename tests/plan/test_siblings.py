"""Edges between the jobs of one step."""

import pytest

import tipc
from tipc import Matrix, Step

AXES = {"amp": [False, True], "trainer": ["normal", "prune", "quantise"]}


def matrix(builds_on, axes=AXES, **keys):
    steps = {"data": Step("true"), "train": Step("true", needs=["data"], builds_on=builds_on, **keys)}
    return Matrix("m", axes=axes, steps=steps)


def ids(jobs):
    return [job.id.removeprefix("m:") for job in jobs]


def test_a_job_needs_the_one_with_those_values_and_that_one_needs_none():
    needs = [job.needs[1:] for job in matrix({"trainer": "normal"}).plan(where="amp") if job.step == "train"]
    assert needs == [(), *[("m:train:amp=True:trainer=normal",)] * 2]


@pytest.mark.parametrize(
    "selection",
    [{"where": "amp and trainer == 'quantise'"}, {"only": "m:train:amp=True:trainer=quantise"}, {"only": "*True*q*"}],
)
def test_selecting_a_job_brings_the_other_along_with_what_that_needs(selection):
    wanted = [f"{step}:amp=True:trainer={name}" for name in ("normal", "quantise") for step in ("data", "train")]
    assert ids(matrix({"trainer": "normal"}).plan(**selection)) == wanted


def test_they_stay_together_in_shards_and_under_pairwise():
    built = matrix({"trainer": "normal"}, {**AXES, "seed": [1, 2, 3], "size": [1, 2]})
    for jobs in (list(built.plan(**selection)) for selection in ({"pairwise": True}, {"shard": (2, 5)})):
        assert 0 < len(jobs) < 72
        assert all(need in [other.id for other in jobs[:place]] for place, job in enumerate(jobs) for need in job.needs)


def test_a_column_picks_the_row_whose_other_columns_are_the_same():
    rows = [{"size": size, "kind": kind} for kind in ("base", "slim") for size in (1, 2)]
    assert list(matrix({"kind": "base"}, {"row": rows}).plan())[-1].needs[1] == "m:train:size=2:kind=base"


@pytest.mark.parametrize(
    ("builds_on", "when", "message"),
    [
        ({"trainer": "norml"}, None, "no job has trainer=norml; there are normal, prune"),
        ({"traner": "normal"}, None, "did you mean 'trainer'"),
        ({"trainer": "prune"}, None, "put that value first"),
        ({"trainer": "normal"}, "not (amp and trainer == 'normal')", "`exclude` or `when` drops"),
    ],
)
def test_one_that_names_no_earlier_job_is_an_error(builds_on, when, message):
    with pytest.raises(tipc.MatrixError, match=message):
        list(matrix(builds_on, when=when).plan())
