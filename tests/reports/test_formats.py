"""The table of report formats."""

import re

import pytest

from tipc.reports.formats import FORMATS


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_in_the_help_and_is_chosen_by_its_name_or_its_suffix(project, name):
    suffix = FORMATS[name].suffix
    assert re.search(rf"\n +{name} +{re.escape(suffix)} ", project.tipc("report", "--help").stdout)
    project.write("m.toml", 'steps.train.run = "true"')
    project.tipc("run", "m.toml")
    project.tipc("report", "-o", f"report{suffix}")
    by_name = project.tipc("report", "--format", name).stdout
    assert "train" in by_name and project.read(f"report{suffix}").splitlines() == by_name.splitlines()
