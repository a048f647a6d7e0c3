"""Which rows of nightly values count as moved, and how the moved cells are named."""

import random
from itertools import product

import pytest
from journals import job

from tipc.analysis.verdicts.shifts import Series, find_shifts

QUIET = [100, 101, 99, 100, 102, 98, 100, 101, 99, 100, 101, 100]


def shifts_of(values, resolution=1, better="lower"):
    one = job(better={"x": better} if better else {})
    return find_shifts([Series(one, "x", range(len(values)), values, resolution)])


@pytest.mark.parametrize(
    ("values", "first_bad"),
    [
        ([*QUIET, 102], None),
        ([*QUIET, 115], 12),
        ([100, 101, 99, 900], 3),
        ([100, 110, 90, 900], 3),
        ([0, 0, 0, 5], 3),
        ([100, 900, 905, 895], 1),
        ([100, 101, 900, 905], 2),
        ([100, 101, 900, 901, 899], 2),
        ([*[1000] * 30, *[3] * 14, 4], None),
        ([*QUIET, *(value + 30 for value in QUIET * 9)], 12),
        ([*QUIET, 130, 131, 129, 130, 100], None),
        ([*QUIET, 130, 131, 129, 130, 100, 101, 99, 130], 19),
        ([*QUIET[:6], 300, *QUIET[6:], 115], 13),
        ([*QUIET[:6], 10, *QUIET[6:], 100], None),
        ([*QUIET, *(value - 30 for value in QUIET), *QUIET * 3], 24),
        ([*(value + 30 for value in QUIET), *QUIET], None),
    ],
)
def test_a_worse_level_counts_from_its_first_night_until_it_is_mended(values, first_bad):
    found = [(shift.last_good, shift.first_bad) for shift in shifts_of(values) if shift.kind == "worse"]
    assert found == ([] if first_bad is None else [(first_bad - 1, first_bad)])


def test_a_slow_drift_is_caught():
    values = [value + night * 0.4 for night, value in enumerate(QUIET * 5)]
    assert [shift.kind for shift in shifts_of(values, 0.1)] == ["worse"]


@pytest.mark.parametrize(("last", "kinds"), [(0.812, []), (0.814, []), (0.801, ["worse"]), (0.83, ["better"])])
def test_a_value_is_known_no_more_finely_than_it_was_printed(last, kinds):
    assert [shift.kind for shift in shifts_of([0.813] * 12 + [last], 0.001, "higher")] == kinds


@pytest.mark.parametrize("level", [0, -100])
def test_values_need_not_be_positive(level):
    values = [value - 100 + level for value in QUIET]
    assert shifts_of([*values, level + 1]) == []
    assert [shift.kind for shift in shifts_of([*values, level + 20])] == ["worse"]
    assert [shift.kind for shift in shifts_of([*values, level - 20], better=None)] == ["moved"]


@pytest.mark.parametrize("nights", [1, 2])
def test_a_collapse_to_one_printed_digit_is_caught(nights):
    assert [shift.kind for shift in shifts_of([0.9] * 6 + [0.1] * nights, 0.1, "higher")] == ["worse"]


def suite(rng, factor, nights=1):
    """Speeds that scatter by 1%, of which the last nights' are multiplied by `factor`."""
    found = []
    for model, backend, batch in product("abcde", ("eager", "onnx", "trt"), (1, 2, 4, 8, 16, 32, 64, 128)):
        cell = job(better={"ips": "higher"})
        cell.id, cell.params = f"{model}:{backend}:{batch}", {"model": model, "backend": backend, "batch": batch}
        values = [rng.gauss(100, 1) * batch for _ in range(12 + nights)]
        values[12:] = [value * factor(model, backend, batch) for value in values[12:]]
        found.append(Series(cell, "ips", range(len(values)), values, 0.01))
    return found


def named(series):
    return sorted(
        (shift.kind, sorted(shift.conditions or ()), len(shift.moves), shift.first_bad) for shift in find_shifts(series)
    )


@pytest.mark.parametrize("nights", [1, 2, 20])
@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        (lambda *_: 1, []),
        (lambda *_: 0.97, [("worse", [], 120, 12)]),
        (
            lambda m, b, _: 0.95 if (m, b) == ("c", "trt") else 1,
            [("worse", [("backend", ("trt",)), ("model", ("c",))], 8, 12)],
        ),
        (lambda m, b, _: 0.7 if b == "onnx" else 1, [("worse", [("backend", ("onnx",))], 40, 12)]),
        (lambda *cell: 0.7 if cell == ("a", "trt", 8) else 1, [("worse", [], 1, 12)]),
    ],
)
def test_cells_that_move_together_are_one_finding(factor, expected, nights):
    assert named(suite(random.Random(nights), factor, nights)) == expected


def test_cells_that_stayed_are_not_blamed_with_those_that_moved():
    series = suite(random.Random(0), lambda m, b, n: 0.7 if (m, b) == ("c", "trt") and n >= 32 else 1)
    conditions = [("backend", ("trt",)), ("batch", ("32", "64", "128")), ("model", ("c",))]
    assert named(series) == [("worse", conditions, 3, 12)]


def test_a_regression_that_is_not_mended_hides_no_other():
    series = suite(random.Random(0), lambda m, *_: 0.7 if m == "b" else 1, nights=4)
    series[0].values[-1] *= 0.7
    assert named(series) == [("worse", [], 1, 15), ("worse", [("model", ("b",))], 24, 12)]


def test_cells_that_got_better_are_named_too():
    series = suite(random.Random(0), lambda m, *_: 1.2 if m == "b" else 1)
    assert named(series) == [("better", [("model", ("b",))], 24, 12)]
