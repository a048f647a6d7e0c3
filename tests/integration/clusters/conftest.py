"""These tests need real engines: .ci/with-clusters python -m pytest -n 3 --dist loadgroup tests/integration/clusters"""

from contextlib import nullcontext

import pytest
from integration.clusters import engines
from integration.clusters.jobs import FAMILY, HOLD, parameters
from support import wait_until


@pytest.fixture(params=parameters("local", "slurm", "ray"))
def engine(request, project, monkeypatch):
    """A test may also ask for `allocation`, which is Slurm from inside an allocation of both nodes."""
    engines.home()
    project.write("family.sh", FAMILY)
    project.write("hold.sh", HOLD)
    with engines.allocation(monkeypatch, "--gres=gpu:2") if request.param == "allocation" else nullcontext():
        yield request.param
        project.write("release", "")
        project.stop_background()
        wait_until(lambda: not engines.queue_of(request.param, "--steps"))
    wait_until(lambda: not engines.queue_of(request.param))


@pytest.fixture
def run(engine):
    """The arguments that run m.toml on four cards."""
    executor = "slurm" if engine == "allocation" else engine
    return ["run", "m.toml", "--out", "run", "--executor", executor, *["--gpus", "0,1,2,3"] * (engine == "local")]
