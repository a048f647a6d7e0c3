import gc
import os
import signal

import pytest
from support import Project

# Under `nohup` or `&`, every process that the tests start would ignore these.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


def pytest_collection_finish():
    gc.freeze()  # or every full collection, here and in each fork, would go through all of pytest's objects
    gc.set_threshold(20_000)


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    """An empty current folder, in an environment that says nothing about cards, colours or CI."""
    for name in (
        "CUDA_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "NO_COLOR",
        "FORCE_COLOR",
        "CI",
        "TIPC_HISTORY",
    ):
        monkeypatch.delenv(name, raising=False)
    os.mkdir(leases := f"{tmp_path}-leases")
    monkeypatch.setenv("TIPC_LEASES", leases)  # or tests would wait for each other
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path, may_fork="integration" not in request.path.parts)
    yield project
    project.stop_background()
