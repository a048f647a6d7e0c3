"""One run against those before it, on a real history that made-up journals have filled."""

import json
import random
from pathlib import Path

import pytest

from tipc.reports.regressions import compare_with_history
from tipc.reports.tolerance import Tolerances
from tipc.store.history.database import opened
from tipc.store.history.writing import add_journal
from tipc.store.journal_reader import Journal


def nights(*runs, **fields):
    """Each run is the latency of each job. Returns the last."""
    with opened(write=True) as database:
        for number, values in enumerate(runs, 1):
            header = {"format": 1, "event": "run_started", "time": 1000.0 * number, "host": "h", "mode": ""}
            lines = [header | {"total": len(values), "sources": ["m.toml"], "partial": False}]
            for index, value in enumerate(values):
                job = {"event": "finished", "id": f"m:s:n={index}", "step": "s", "params": {}, "command": "x"}
                facts = {"status": "passed", "attempts": 1, "metrics": {"ms": value}, "better": {"ms": "lower"}}
                lines.append(job | facts | fields)
            add_journal(database, journal := Journal(Path(f"run{number}"), map(json.dumps, lines)))
    return journal.results()


def worse(run, *tolerances):
    changes = compare_with_history(run, Tolerances(tolerances)).changes
    return [change for change in changes if change.regression]


def test_few_false_alarms_and_few_misses(project):
    rng, jobs = random.Random(0), 500
    earlier = [[rng.gauss(100, 5) for _ in range(2 * jobs)] for _ in range(12)]
    tonight = [rng.gauss(100, 5) * (1.35 if index >= jobs else 1) for index in range(2 * jobs)]
    flagged = [int(change.id.split("=")[1]) >= jobs for change in worse(nights(*earlier, tonight))]
    assert flagged.count(False) <= 0.01 * jobs
    assert flagged.count(True) >= 0.95 * jobs


def test_a_slow_drift_does_not_drag_the_baseline_along(project):
    rng = random.Random(0)
    found = worse(nights(*([rng.gauss(100, 5) + night * 0.7 for _ in range(50)] for night in range(60))))
    assert len(found) >= 48
    assert "slow drift" in found[0].note


def test_a_step_stays_a_regression_on_the_next_night_and_an_old_spike_hides_nothing(project):
    steady = [[100 + night % 3, 100 + night % 3] for night in range(12)]
    steady[8][1] = 400
    assert len(worse(nights(*steady, [135, 101], [135, 135]))) == 2


def test_a_steady_metric_may_move_by_its_tolerance(project):
    run = nights(*[[0.1]] * 6, [0.102], tolerances={"ms": "3%"})
    assert not worse(run)
    assert worse(run, "1%")


def test_with_too_little_history_only_a_tolerance_judges(project):
    run = nights([100], [101], [500])
    assert compare_with_history(run, Tolerances()) == ([], [("m:s:n=0", "ms")], 1)
    assert worse(run, "50%")


@pytest.mark.parametrize(
    "levels",
    [
        [100] * 5 + [135] * 3,  # the third night of a step, in a young history
        [200] * 10 + [100] * 7 + [135],  # a speed-up that is partly lost
        [1000] * 66 + [100] * 36 + [100 + night for night in range(36)],  # a drift, smaller than the noise of long ago
    ],
)
def test_an_earlier_level_hides_no_regression(project, levels):
    rng = random.Random(0)
    assert worse(nights(*([level * rng.gauss(1, 0.02)] for level in levels)))


def test_resuming_a_run_costs_it_no_history(project):
    run = nights([100], [101], [99], [100], [101], [150])
    run.jobs[0].reused = True
    assert worse(run)
