"""The planner against plain nested loops, on seeded random matrices."""

import itertools
import random

import pytest

import tipc
from tipc import Matrix, Step

SEEDS = range(150)


def random_condition(rng, axes, names):
    """An expression, the axes that it names, and the same test in Python."""
    picked = {name: rng.choice(axes[name]) for name in rng.sample(names, min(len(names), rng.randint(1, 2)))}
    text = " and ".join(f"{name} == {value}" for name, value in picked.items())
    return text, set(picked), lambda params: all(params[name] == value for name, value in picked.items())


class Case:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.axes = {name: list(range(rng.randint(1, 3))) for name in "abcd"[: rng.randint(1, 4)]}
        self.excludes = [random_condition(rng, self.axes, list(self.axes)) for _ in range(rng.randint(0, 2))]
        self.steps, self.step_axes, self.unless = {}, {}, {}
        for name in (f"s{number}" for number in range(rng.randint(1, 6))):
            earlier = list(self.steps)
            needs = rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 2])))
            after = rng.sample(earlier, min(len(earlier), rng.choice([0, 0, 0, 1])))
            over = rng.sample(list(self.axes), rng.randint(0, min(2, len(self.axes))))
            self.step_axes[name] = list(dict.fromkeys([a for need in needs for a in self.step_axes[need]] + over))
            when = None
            if self.step_axes[name] and rng.random() < 0.3:
                text, _, self.unless[name] = random_condition(rng, self.axes, self.step_axes[name])
                when = f"not ({text})"
            self.steps[name] = Step("true", over=over, needs=needs, after=after, when=when)
        self.steps["all"], self.step_axes["all"] = Step("true"), list(self.axes)
        self.matrix = Matrix("m", axes=self.axes, steps=self.steps, exclude=[text for text, _, _ in self.excludes])

    def expected(self):
        """Each job's id, with its step, its values and what it needs."""
        jobs = {}
        for name, step in self.steps.items():
            for values in itertools.product(*(self.axes[axis] for axis in self.step_axes[name])):
                params = dict(zip(self.step_axes[name], values, strict=True))
                needs = tuple(self.id(need, params) for need in step.needs or ())
                excluded = any(names <= params.keys() and test(params) for _, names, test in self.excludes)
                if not excluded and not self.unless.get(name, lambda _: False)(params) and set(needs) <= jobs.keys():
                    jobs[self.id(name, params)] = (name, params, needs)
        return jobs

    def id(self, step, params):
        return ":".join(["m", step, *(f"{axis}={params[axis]}" for axis in self.step_axes[step])])

    def with_needs(self, ids):
        jobs, wanted = self.expected(), list(ids)
        for job_id in wanted:
            name, params, needs = jobs[job_id]
            judged = (
                [
                    other
                    for other, (step, values, _) in jobs.items()
                    if step in self.steps[name].after and values.items() <= (values | params).items()
                ]
                if self.steps[name].after
                else []
            )
            wanted += {*needs, *judged}.difference(wanted)
        return [job.id for job in self.matrix.plan() if job.id in wanted]


@pytest.mark.parametrize("seed", SEEDS)
def test_jobs_are_those_of_nested_loops_and_come_after_what_they_wait_for(seed):
    case = Case(seed)
    jobs = list(case.matrix.plan())
    assert {job.id: (job.step, job.params, job.needs) for job in jobs} == case.expected()
    position = {job.id: index for index, job in enumerate(jobs)}
    assert len(position) == len(jobs)
    for job in jobs:
        awaited = [*job.needs, *(other.id for other in jobs if other.step in (case.steps[job.step].after or ()))]
        assert all(position[other] < position[job.id] for other in awaited)


@pytest.mark.parametrize("seed", SEEDS)
def test_selectors_take_the_matching_jobs_and_what_they_need(seed):
    case = Case(seed)
    jobs = case.expected()
    text, names, test = random_condition(case.rng, case.axes, list(case.axes))
    matching = [job_id for job_id, (_, params, _) in jobs.items() if names <= params.keys() and test(params)]
    assert [job.id for job in case.matrix.plan(where=text)] == case.with_needs(matching)
    step = case.rng.choice(list(case.steps))
    of_step = [job_id for job_id in jobs if jobs[job_id][0] == step]
    assert [job.id for job in case.matrix.plan(steps=step)] == case.with_needs(of_step)
    both = set(of_step) & set(matching)
    assert [job.id for job in case.matrix.plan(steps=step, where=text)] == case.with_needs(both)
    if only := case.rng.sample(sorted(jobs), min(len(jobs), 2)):
        assert [job.id for job in case.matrix.plan(only=only)] == case.with_needs(only)


@pytest.mark.parametrize("seed", SEEDS)
def test_shards_are_whole_and_share_only_followed_jobs_without_axes(seed):
    case = Case(seed)
    count = case.rng.randint(1, 4)
    shards = [list(case.matrix.plan(shard=(number, count))) for number in range(1, count + 1)]
    assert {job.id for shard in shards for job in shard} == case.expected().keys()
    for shard in shards:
        followed = {need for job in shard for need in job.needs}
        awaited = {step for job in shard for step in case.steps[job.step].after or ()}
        followed |= {job_id for job_id, (step, _, _) in case.expected().items() if step in awaited}
        assert followed <= {job.id for job in shard}
        elsewhere = {job.id for other in shards if other is not shard for job in other}
        assert all(job.id in followed and not job.params for job in shard if job.id in elsewhere)


def test_order_is_that_of_nested_loops():
    steps = {
        "train": Step("true", over=["b", "a"]),
        "lint": Step("true", over=[]),
        "infer": Step("true", needs=["train"], over=["t"]),
        "export": Step("true", needs=["train"]),
        "summary": Step("true", after=["infer"]),
    }
    expected = []
    for b in "xy":
        for a in (1, 2):
            expected += [f"train:b={b}:a={a}", *(f"infer:b={b}:a={a}:t={t}" for t in (4, 8)), f"export:b={b}:a={a}"]
    matrix = Matrix("m", axes={"a": [1, 2], "b": ["x", "y"], "t": [4, 8]}, steps=steps)
    assert [job.id.removeprefix("m:") for job in matrix.plan()] == [*expected, "lint", "summary"]


def test_a_step_may_need_one_further_down_and_goes_where_that_goes():
    steps = {"test": Step("true", needs=["build"]), "build": Step("true", modes=["full"]), "lint": Step("true")}
    matrix = Matrix(modes=["quick", "full"], steps=steps)
    assert [job.step for job in matrix.plan("full")] == ["build", "test", "lint"]
    assert [job.step for job in matrix.plan("quick")] == ["lint"]


def test_a_vast_plan_yields_its_first_job_and_any_single_one():
    matrix = Matrix("m", axes={name: range(100) for name in "abcdefgh"}, steps={"s": Step("true")})
    assert next(matrix.plan()).params == dict.fromkeys("abcdefgh", 0)
    last = "m:s" + "".join(f":{name}=99" for name in "abcdefgh")
    assert [job.id for job in matrix.plan(only=last)] == [last]
    assert [job.id for job in matrix.plan(where=" and ".join(f"{name} == 99" for name in "abcdefgh"))] == [last]


def test_ids_stay_apart_whatever_the_values_hold():
    values = ["x:b=y", "x", "y", "y:b=y", "x%3Ab=y", "x y", "x%20y", ""]
    ids = [job.id for job in Matrix(axes={"a": values, "b": values}, steps={"s": Step("true")}).plan()]
    assert len(set(ids)) == 64


def test_shards_are_even_whatever_exclude_drops():
    matrix = Matrix(axes={"a": range(10), "b": [0, 1]}, exclude=["b"], steps={"s": Step("true")})
    assert [len(list(matrix.plan(shard=(number, 2)))) for number in (1, 2)] == [5, 5]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"where": "colour == 1"}, "unknown name 'colour'"),
        ({"where": "a = 1"}, "compare with =="),
        ({"steps": "trian"}, "did you mean 'train'"),
        ({"only": ["matrix:train:a=1", "matrix:train:a=3"]}, "no selected job has the id matrix:train:a=3"),
        ({"shard": (3, 2)}, "no shard 3/2"),
    ],
)
def test_a_wrong_selector_is_refused_at_once(selection, message):
    with pytest.raises(tipc.TipcError, match=message):
        Matrix(axes={"a": [1, 2]}, steps={"train": Step("true")}).plan(**selection)


def test_shards_get_equal_numbers_of_cards():
    axes = {"model": list("abcd"), "gpu": ["0", "0,1,2,3,4,5,6,7"], "amp": [False, True]}
    matrix = Matrix(axes=axes, steps={"s": Step("true", gpus="{{ gpu }}")})
    assert [sum(job.width for job in matrix.plan(shard=(number, 4))) for number in (1, 2, 3, 4)] == [18] * 4


def test_where_may_guard_a_var_that_some_jobs_lack():
    matrix = Matrix("m", axes={"m": ["a", "b"]}, vars={"size": {"by": "m", "a": 1}}, steps={"s": Step("true")})
    assert [job.id for job in matrix.plan(where="m in ['a'] and size == 1")] == ["m:s:m=a"]
