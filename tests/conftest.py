import pytest
from support import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty current folder, in an environment that says nothing about cards, colours or CI."""
    for name in ("CUDA_VISIBLE_DEVICES", "NO_COLOR", "FORCE_COLOR", "CI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    yield project
    project.stop_background()
