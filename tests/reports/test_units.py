"""Values that meet between runs, or in a table, are converted or refused."""

import json

import pytest
from journals import job, results

from tipc.analysis.verdicts.comparison import compare
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.reports.metric_tables import beside_reference


def timed(value, unit):
    return job(metrics={"t": value}, units={"t": unit} if unit else {}, better={"t": "lower"})


@pytest.mark.parametrize(
    ("base", "new", "expected"),
    [
        ((950, "ms"), (2.4, "s"), [("worse", 2400)]),
        ((950, "ms"), (0.95, "s"), []),
        ((2, "s/it"), (4, "it/s"), [("better", 0.25)]),
        ((950, "ms"), (950, "MB"), [("incomparable", 950)]),
        ((950, "ms"), (2.4, ""), [("incomparable", 2.4)]),
        ((950, ""), (2.4, "s"), [("incomparable", 2.4)]),
        ((950, ""), (951, "ms"), []),
    ],
)
def test_two_runs(base, new, expected):
    found = compare(results([timed(*base)]), results([timed(*new)]), Tolerances(["5%"])).changes
    assert [(change.kind, change.new) for change in found] == expected
    assert all(change.regression == (change.kind != "better") for change in found)


def test_the_history_keeps_units_although_it_began_without_them(project):
    project.write("m.toml", 'steps.s = { run = "cat t", metrics.t = { label = "t", better = "lower" } }')

    def night(text, *words, status=0):
        project.write("t", f"t: {text}"), project.tipc("run", "m.toml")
        return project.tipc(*words or ("compare", "--tolerance", "5%"), status=status).stdout

    night("950", "history")
    assert "950" in project.tipc("history", "t").stdout
    night("950 ms")
    project.tipc("history", "accept")
    assert "t 950 -> 2400" in night("2.4 s", status=1)
    assert "3 MB cannot be converted to ms" in night("3 MB", status=1)
    [course] = json.loads(project.tipc("history", "t", "--format", "json").stdout)["jobs"]
    assert [each.get("units", {}).get("t") for each in course["results"]] == [None, "ms", "s", "MB"]
    project.tipc("report", "--format", "html")


def test_a_ratio_to_the_reference_is_in_one_unit():
    assert beside_reference(timed(1.7, "s"), "t", timed(850, "ms")) == "1.7 (2x)"
    assert beside_reference(timed(1.7, "MB"), "t", timed(850, "ms")) == "1.7"
