import pytest
from support import Project


@pytest.fixture
def project(tmp_path, tmp_path_factory, monkeypatch):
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
    monkeypatch.setenv("TIPC_LEASES", str(tmp_path_factory.mktemp("leases")))  # or tests would wait for each other
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    yield project
    project.stop_background()
