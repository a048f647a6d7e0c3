import gc
import os
import signal
import venv

import pytest
from support import Project

# Under `nohup` or `&`, every process that the tests start would ignore these.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


def pytest_collection_finish():
    gc.freeze()  # or every full collection, here and in each fork, would go through all of pytest's objects
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """Each run reads the packages of the Python on PATH, which takes long where the machine's own has hundreds."""
    venv.create(folder := tmp_path_factory.mktemp("python"), symlinks=True)
    return folder / "bin"


@pytest.fixture
def project(request, tmp_path, monkeypatch, bare_python):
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
    if is_unit_test := "integration" not in request.path.parts:
        monkeypatch.setenv("PATH", f"{bare_python}:{os.environ['PATH']}")
    project = Project(tmp_path, may_fork=is_unit_test)
    yield project
    project.stop_background()
