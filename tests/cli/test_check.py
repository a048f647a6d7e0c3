"""What `tipc check` finds beyond loading, and how it lists it."""

from tipc.cli.check import grouped_lines
from tipc.errors import Fault

CLASH = 'axes.seed = [1, 2]\n[steps.train]\nrun = "date > {0}"\ncreates = "{0}"\n'


def warnings(message, how_many):
    return [Fault(f"{number}.toml", 1, message, warning=True) for number in range(how_many)]


def test_jobs_that_name_one_output_get_a_warning_within_a_file_and_across_files(project):
    project.write("a.toml", CLASH.format("model"))
    project.write("b.toml", CLASH.format("out{{ seed }}"))
    project.write("c.toml", CLASH.format("out{{ seed }}"))
    first, second = project.tipc("check", "--strict", ".", status=1).stdout.splitlines()
    assert first.startswith("a.toml:4: warning: a:train:seed=1 and a:train:seed=2 both create model")
    assert second.startswith("c.toml:4: warning: b:train:seed=1 and c:train:seed=1 both create out1")


def test_an_output_that_a_later_job_could_mistake_is_an_error(project):
    project.write(
        "a.toml",
        CLASH.format("model").replace("date", "echo {{ seed }}") + '[steps.t]\nneeds = ["train"]\nrun = "cat model"',
    )
    assert project.tipc("check", ".", status=1).stdout.startswith("a.toml:4: a:train:seed=1 and a:train:seed=2 both")


def test_jobs_that_would_wait_for_each_other_are_an_error(project):
    text = """
        steps.server = { run = "sleep 9", ready = "true" }
        steps.between = { run = "true", after = ["server"] }
        steps.client = { run = "true", needs = ["server"], after = ["between"] }
    """
    project.write("m.toml", text)
    project.write("sound.toml", text.replace(', after = ["between"]', ""))
    [line] = project.tipc("check", ".", status=1).stdout.splitlines()
    assert line.startswith("m.toml:2: these jobs would wait for each other: m:server, ")


def test_a_fault_of_a_shared_file_is_listed_once_with_the_matrices_that_have_it(project):
    project.write("common.toml", 'steps.s.run = "{{ rate }}"')
    for name in "abc":
        project.write(f"models/{name}.toml", 'include = ["../common.toml"]\n[axes]\n' + "rate = [1]" * (name == "b"))
    [line] = project.tipc("check", "models", status=1).stdout.splitlines()
    assert line.startswith("common.toml:1: steps.s.run: unknown name 'rate'")
    assert line.endswith("(included by models/a.toml, models/c.toml)")


def test_a_short_list_keeps_the_order_of_its_places():
    faults = [*warnings("often", 12), Fault("z.toml", 2, "broken"), *warnings("once", 1)]
    assert grouped_lines(faults) == [str(fault) for fault in faults]


def test_repeats_are_cut_short_after_the_errors_and_the_rare_warnings():
    errors = [Fault(f"{number}.toml", 2, "broken") for number in range(20)]
    lines = grouped_lines([*warnings("always", 1400), *warnings("often", 40), *warnings("rare", 10), *errors])
    assert lines[:30] == [str(fault) for fault in (*errors, *warnings("rare", 10))]
    assert lines[30:] == [
        *map(str, warnings("often", 3)),
        "  and 37 more places, 40 with --all: warning: often",
        *map(str, warnings("always", 3)),
        "  and 1,397 more places, 1,400 with --all: warning: always",
    ]


def test_many_kinds_of_warning_get_one_example_each():
    lines = grouped_lines([fault for kind in range(40) for fault in warnings(f"kind {kind}", 10)])
    assert lines[::2] == [f"0.toml:1: warning: kind {kind}" for kind in range(40)]


def test_all_lists_every_place(project):
    for number in range(13):
        project.write(f"{number}.toml", 'axes.a.env = "NO_SUCH_NAME"\nsteps.s.run = "true"')
    assert len(project.tipc("check", ".").stdout.splitlines()) == 4
    assert len(project.tipc("check", ".", "--all").stdout.splitlines()) == 13
