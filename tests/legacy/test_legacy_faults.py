"""Each kind of fault in a legacy config, in every dialect."""

import pytest
from legacy_configs import CONFIGS, config, line_of

import tipc

LITE = "lite_train_lite_infer"
pytestmark = pytest.mark.parametrize("dialect", CONFIGS)


def plan(project, text, **options):
    return list(tipc.load(project.write("c.txt", text), **options).plan(LITE))


def errors(project, text, **options):
    with pytest.raises(tipc.MatrixError) as caught:
        tipc.load(project.write("c.txt", text), **options)
    return {fault.line: fault.message for fault in caught.value.faults if not fault.warning}


def warnings(project, text):
    return {fault.line: fault.message for fault in tipc.load(project.write("c.txt", text))._spec.origin.warnings}


def test_a_clean_config_is_recognised_and_gets_no_warning(project, dialect):
    assert plan(project, config(dialect)) == plan(project, config(dialect), dialect=dialect) != []
    assert warnings(project, config(dialect)) == {}


def same_neighbours(lines, index):
    """The numbers of the lines that look just like this one, in a row: any of them may be the one to name."""
    start = end = index
    while start and lines[start - 1] == lines[index]:
        start -= 1
    while lines[end + 1 : end + 2] == [lines[index]]:
        end += 1
    return set(range(start + 1, end + 2))


def test_any_missing_line_is_named(project, dialect):
    lines = config(dialect).splitlines()
    # PaddleSeg's own configs may lack one of the last two.
    for index in range(len(lines) - 2 * (dialect == "paddleseg")):
        found = errors(project, "\n".join(lines[:index] + lines[index + 1 :]))
        assert len(found) == 1
        is_among_nulls = dialect == "paddlegan" and index > 40  # nothing shows which of those is which
        assert found.keys() <= same_neighbours(lines, index) or is_among_nulls, (index + 1, found)
        assert "a line is missing: expected" in next(iter(found.values()))


@pytest.mark.parametrize("extra", ["##", "# a comment", "seed:1"])
def test_any_added_line_is_named(project, dialect, extra):
    lines = config(dialect).splitlines()
    # Among the spare lines at the end, one more line moves nothing that the driver relies on.
    last = max(index for index, line in enumerate(lines) if line.startswith(("--benchmark", "norm_train")))
    for index in range(last + 1):
        changed = [*lines[:index], extra, *lines[index:]]
        if dialect == "paddlegan" and index >= last - 1 and extra != "##":
            continue  # it takes the place of an unused flag
        found = errors(project, "\n".join(changed))
        assert len(found) == 1
        assert abs(next(iter(found)) - index - 1) <= (0 if extra == "# a comment" else 5), (index + 1, found)


def test_a_moved_line_is_refused_unless_it_changes_nothing(project, dialect):
    lines = config(dialect).splitlines()
    clean = [sorted(job.command.split()) for job in plan(project, config(dialect))]
    refused = 0
    for index in range(len(lines) - 1 - 2 * (dialect == "paddleseg")):
        swapped = [*lines[:index], lines[index + 1], lines[index], *lines[index + 2 :]]
        try:
            assert [sorted(job.command.split()) for job in plan(project, "\n".join(swapped))] == clean, index + 1
        except tipc.MatrixError as error:
            refused += 1
            assert any(abs(fault.line - index - 1.5) < 6 for fault in error.faults)
    assert refused > len(lines) * 0.7


def test_chinese_punctuation_is_named_with_its_line(project, dialect):
    lines = config(dialect).splitlines()
    for number, line in enumerate(lines, 1):
        for plain, wide in ((":", "\uff1a"), ("|", "\uff5c"), (",", "\uff0c"), ("infer=", "infer\uff1d")):
            if plain in line:
                found = errors(project, config(dialect, {number: line.replace(plain, wide, 1)}))
                assert wide[-1] in found[number], (line, found)


@pytest.mark.parametrize("value", ["0:", "0,", "0 1", "gpu0", "0,0", "-1,0", "a,b;", "0||1", "", "null", "0;1;2"])
def test_anything_but_a_gpu_list_is_refused(project, dialect, value):
    assert list(errors(project, config(dialect, {4: f":{value}"}))) == [4]


def test_all_faults_come_in_one_pass(project, dialect):
    script = line_of(dialect, "norm_train")
    text = config(dialect, {2: "model_name\uff1anet", 4: ":0:", script: ":train.py 'open"}).splitlines()
    assert list(errors(project, "\n".join(text[:5] + text[6:]))) == [2, 4, 6, script - 1]


def test_colons_in_values_stay(project, dialect):
    url = "https://example.org:8443/w.pdparams"
    assert f"={url}" in plan(project, config(dialect, {9 if dialect == "paddle-models" else 10: f":{url}"}))[0].command


def test_the_chosen_card_is_the_one_used(project, dialect):
    cards = {
        job.env["CUDA_VISIBLE_DEVICES"] for job in plan(project, config(dialect, {4: ":11"})) if job.step != "infer_cpu"
    }
    assert cards == {"11"}


def test_gpu_lists_are_parsed_and_not_measured(project, dialect):
    train = plan(project, config(dialect, {4: ":a,b;0,1"}))[0]
    assert " --ips=a,b --gpus=0,1 " in train.command.replace("--devices", "--gpus")
    if dialect != "paddlerec":
        train = plan(project, config(dialect, {4: ":10,11,12,13,14,15"}))[0]
        assert "launch --gpus=10,11,12,13,14,15 " in train.command.replace("--devices", "--gpus")


def test_a_file_as_people_save_it_gives_the_same_jobs(project, dialect):
    spaced = config(dialect).replace(":", " : ").replace("|", " | ").replace("\n", " \t\r\n\r\n  ")
    assert plan(project, ("\ufeff\r\n" + spaced).encode()) == plan(project, config(dialect))


def test_what_the_driver_ignores_gets_a_warning(project, dialect):
    epochs = 6 if dialect == "paddle-models" else 7
    text = config(dialect, {epochs: ":1|5" if dialect == "paddlevideo" else ":5"})
    assert list(warnings(project, text)) == [epochs]


def test_modes_that_are_mistyped_or_unsupported_are_refused(project, dialect):
    matrix = tipc.load(project.write("c.txt", config(dialect)))
    for mode, message in [
        ("lite_train_lite_infr", f"did you mean '{LITE}'"),
        ("benchmark_train", "benchmark_train mode is not supported"),
        ("klquant_whole_infer", "klquant_whole_infer mode is not supported"),
    ]:
        with pytest.raises(tipc.MatrixError, match=message):
            matrix.plan(mode)
