"""A run records the matrices that its mode or its selectors leave without a job."""

import pytest

import tipc
from tipc.reports.merge import read_merged
from tipc.store.journal_reader import read_results

STEP = '[steps.a]\nrun = "true"\n'
LEFT_OUT = {"s/other.toml": "no mode quick", "s/never.toml": "no jobs"}


@pytest.fixture
def suite(project):
    for name, mode in {"a": "quick", "b": "quick", "other": "full"}.items():
        project.write(f"s/{name}.toml", f'modes = ["{mode}"]\n{STEP}')
    project.write("s/never.toml", f'modes = ["quick"]\n{STEP}when = "false"')
    return project


def test_the_command_line_and_the_library_name_the_same(suite):
    suite.tipc("run", "s", "quick", "--out", "run")
    assert read_results("run").left_out == LEFT_OUT
    assert tipc.run([tipc.load(path) for path in (suite.root / "s").iterdir()], "quick").left_out == LEFT_OUT


def test_a_matrix_in_another_shard_is_not_left_out(suite):
    for number in (1, 2):
        suite.tipc("run", "s", "quick", "--shard", f"{number}/2", "--out", f"runs/{number}")
        assert read_results(f"runs/{number}").left_out == LEFT_OUT
    assert read_merged([suite.root / "runs"]).left_out == LEFT_OUT


def test_a_matrix_that_one_run_of_a_folder_selected_is_not_left_out_of_it(suite):
    suite.tipc("run", "s", "quick", "--only", "s/a:a", "--out", "run")
    assert read_results("run").left_out["s/b.toml"] == "no job is selected"
    suite.tipc("run", "s", "quick", "--only", "s/b:a", "--resume", "run")
    assert read_results("run").left_out.keys() == LEFT_OUT.keys()
