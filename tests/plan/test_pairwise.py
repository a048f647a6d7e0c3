import itertools
import random

import pytest

from tipc import Matrix, Step


def pairs(jobs):
    return {pair for params in jobs for pair in itertools.combinations(sorted(params.items()), 2)}


def test_ten_axes_of_four_values_take_at_most_32_jobs_and_the_same_ones_every_time(project):
    axes = "\n".join(f'a{number} = ["w", "x", "y", "z"]' for number in range(10))
    project.write("m.toml", f'[axes]\n{axes}\n[steps.s]\nrun = "true"')
    first, second = (project.plan("m.toml", "--pairwise", env={"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second
    assert len(first) <= 32
    assert len(pairs(job["params"] for job in first)) == 45 * 16


@pytest.mark.parametrize(("sizes", "most"), [([2] * 3, 4), ([3] * 4, 9), ([12, 12, 3, 2], 144), ([4] * 30, 38)])
def test_the_set_is_small(sizes, most):
    matrix = Matrix(axes={f"a{number}": range(size) for number, size in enumerate(sizes)}, steps={"s": Step("true")})
    jobs = [job.params for job in matrix.plan(pairwise=True)]
    assert len(jobs) <= most
    assert len(pairs(jobs)) == sum(one * other for one, other in itertools.combinations(sizes, 2))


def test_pairs_that_a_long_chain_of_conditions_rules_out_are_left_out():
    exclude = [f"a{number} > a{number + 1}" for number in range(19)]
    matrix = Matrix(axes={f"a{n}": range(3) for n in range(20)}, exclude=exclude, steps={"s": Step("true")})
    jobs = [job.params for job in matrix.plan(pairwise=True)]
    assert all(list(params.values()) == sorted(params.values()) for params in jobs)
    assert len(pairs(jobs)) == 190 * 6


@pytest.mark.parametrize("seed", range(40))
def test_every_allowed_pair_is_covered_and_no_excluded_job_appears(seed):
    rng = random.Random(seed)
    axes = {name: range(rng.randint(1, 4)) for name in "abcde"[: rng.randint(1, 5)]}
    exclude = [
        " and ".join(f"{name} == {rng.choice(axes[name])}" for name in rng.sample(list(axes), min(len(axes), size)))
        for size in rng.choices([2, 2, 3], k=rng.randint(0, 5))
    ]
    matrix = Matrix(axes=axes, exclude=exclude, steps={"s": Step("true")})
    everything, thinned = ([job.params for job in matrix.plan(pairwise=thin)] for thin in (False, True))
    assert thinned == [params for params in everything if params in thinned]
    assert pairs(thinned) == pairs(everything)
    assert bool(thinned) == bool(everything)


def test_each_step_thins_its_own_axes_under_each_job_that_it_needs():
    axes = {name: range(3) for name in "abcxyz"}
    steps = {"train": Step("true", over=list("abc")), "infer": Step("true", needs=["train"], over=list("xyz"))}
    matrix = Matrix(axes=axes, exclude=["a == 0 and x == 0"], steps=steps)
    jobs, everything = list(matrix.plan(pairwise=True)), list(matrix.plan())
    trainings = [job for job in jobs if job.step == "train"]
    assert 9 <= len(trainings) < 27
    for training in trainings:
        thinned, full = ([job.params for job in plan if job.needs == (training.id,)] for plan in (jobs, everything))
        assert len(thinned) < len(full)
        assert pairs(thinned) == pairs(full)


def test_a_step_that_needs_two_thinned_steps_keeps_its_jobs():
    steps = {"one": Step("true"), "two": Step("true"), "both": Step("true", needs=["one", "two"])}
    jobs = list(Matrix(axes={name: range(3) for name in "abcd"}, steps=steps).plan(pairwise=True))
    assert len(pairs(job.params for job in jobs if job.step == "both")) == 6 * 9


def test_a_step_that_loses_all_its_jobs_gets_a_note(project):
    rare = "\n".join(
        f'steps.v{n} = {{ run = "true", needs = ["t"], when = "a * 4 + b * 2 + c == {n}" }}' for n in range(8)
    )
    project.write("m.toml", f'axes = {{ a = [0, 1], b = [0, 1], c = [0, 1] }}\nsteps.t.run = "true"\n{rare}')
    assert "no job is left for m:v" in project.tipc("plan", "m.toml", "--pairwise").stderr
