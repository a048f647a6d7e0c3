"""A contributor who adds a check to `Rules` need not register it anywhere."""

import inspect

from tipc.model import rules


def test_a_new_field_counts_as_a_check_once_a_job_sets_it():
    last_field = "    always: bool = False\n"
    source = inspect.getsource(rules).replace(last_field, f"{last_field}    most_lines: int | None = None\n")
    exec(source, edited := {"__name__": rules.__name__})
    plain = edited["Rules"](rules.FileRules("m", "m", ""), timeout=5, retries=1)
    assert (plain.has_checks, plain._replace(most_lines=0).has_checks) == (False, True)
