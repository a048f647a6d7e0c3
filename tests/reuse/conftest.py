import subprocess

import pytest


@pytest.fixture
def git(project):
    def run(*words):
        settings = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "protocol.file.allow=always"]
        subprocess.run(["git", *settings, *map(str, words)], check=True, capture_output=True)

    return run


@pytest.fixture
def commit(git):
    def run(folder="."):
        git("-C", folder, "init", "-b", "main")
        git("-C", folder, "add", "-A")
        git("-C", folder, "commit", "--allow-empty", "-m", "change")

    return run
