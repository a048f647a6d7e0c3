"""The debug log of a crash holds no secret of the matrix."""

import subprocess
import sys

CRASH = """
import tipc
from tipc.cli.debug import start_logging

secret = "made-up-4711"
start_logging()
tipc.run(tipc.Matrix(vars={"api_key": secret}, steps={"s": tipc.Step("true {{ api_key }}")}))
raise ValueError(f"cannot use {secret}")
"""


def test_a_crash_that_quotes_a_secret_is_masked(project):
    project.write("crash.py", CRASH)
    done = subprocess.run([sys.executable, "crash.py"], capture_output=True, text=True)
    assert "ValueError: cannot use ***" in done.stderr
    assert "made-up-4711" not in done.stderr
