"""What the keys and values of a TOML matrix mean."""

import pytest

import tipc


def commands(project, text, mode=None, **options):
    return [job.command for job in tipc.load(project.write("m.toml", text), **options).plan(mode)]


def test_values_print_as_typed(project):
    text = """
        [vars]
        tag = "py{{ v }}"
        [axes]
        v = [3.10, 3.1, 1e-4, 1_000, 0x1F, true, "007"]
        [steps.s]
        run = "echo {{ v }} {{ tag }} {{ 'x' ~ v }} {{ v if true else 0 }}"
    """
    typed = ["3.10", "3.1", "1e-4", "1_000", "0x1F", "True", "007"]
    assert commands(project, text) == [f"echo {v} py{v} x{v} {v}" for v in typed]
    assert [job["params"]["v"] for job in project.plan("m.toml")] == [3.1, 3.1, 1e-4, 1000, 31, True, "007"]


NESTED = """
    modes = ["quick", "full"]
    [vars]
    size = { by = "mode", quick = 2, default = { by = "amp", true = { env = "SIZE", default = 8 }, false = 4 } }
    twice = "{{ size * 2 }}"
    [axes]
    amp = { env = "AMP", default = [true, false] }
    [steps.s]
    run = "echo {{ amp }} {{ twice + 1 }}"
"""


def test_by_and_env_tables_nest_and_take_the_type_of_their_default(project, monkeypatch):
    assert commands(project, NESTED, "quick") == ["echo True 5", "echo False 5"]
    assert commands(project, NESTED, "full") == ["echo True 17", "echo False 9"]
    monkeypatch.setenv("SIZE", "10")
    monkeypatch.setenv("AMP", " no  yes ")
    assert commands(project, NESTED, "full") == ["echo False 9", "echo True 21"]
    monkeypatch.setenv("SIZE", "ten")
    with pytest.raises(tipc.MatrixError, match=r"m.toml:3: vars.size: \$SIZE: 'ten' is not a number"):
        commands(project, NESTED, "full")


def test_text_from_outside_is_never_a_template(project, monkeypatch):
    monkeypatch.setenv("A", "{{ 1 + 1 }}")
    text = '[vars]\na = { env = "A" }\nb = ""\n[axes]\nc = ["{{ 3 }}"]\n[steps.s]\nrun = "echo {{ a }} {{ b }} {{ c }}"'
    assert commands(project, text, set={"b": "{{{ 2 }}"}) == ["echo '{{ 1 + 1 }}' '{{{ 2 }}' '{{ 3 }}'"]


def test_a_missing_value_matters_only_in_the_branch_that_is_taken(project):
    text = '[vars]\non = false\nkey = { env = "NO_SUCH_NAME" }\n[steps.s]\nrun = "echo {{ key if on else 0 }}"'
    assert commands(project, text) == ["echo 0"]
    with pytest.raises(tipc.MatrixError, match="NO_SUCH_NAME is not set"):
        commands(project, text, set={"on": "true"})


def test_set_replaces_vars_and_axes_and_filters_rows(project):
    project.write(
        "m.toml",
        """
        [vars]
        python = "python3"
        rate = 0.1
        [axes]
        device = [{ gpu = "-1", fast = false }, { gpu = "0", fast = true }, { gpu = "0,1", fast = true }]
        size = [1, 2]
        [steps.s]
        run = "{{ python }} {{ gpu }} {{ size + 1 }} {{ rate }}"
        """,
    )
    sets = ["--set", "fast=true", "--set", "size=4", "--set", "size=8", "--set", "rate=1e-4", "--python", "my py"]
    expected = [f"'my py' {gpu} {size} 1e-4" for gpu in ("0", "0,1") for size in (5, 9)]
    assert [job["command"] for job in project.plan("m.toml", *sets)] == expected
    for wrong, message in [
        ("siez=1", "did you mean 'size'"),
        ("size=big", "not a number"),
        ("gpu=7", "no row has gpu=7"),
        ("device=0", "set one of its columns"),
        ("size", "not NAME=VALUE"),
    ]:
        assert message in project.tipc("plan", "m.toml", "--set", wrong, status=2).stderr


def test_env_expands_names_in_its_own_text_only(project, monkeypatch):
    monkeypatch.setenv("BASE", "/opt")
    path = project.write(
        "m.toml",
        """
        [axes]
        word = ["$BASE"]
        [env]
        HOME_DIR = "$BASE/kit"
        LIBS = "${HOME_DIR}/lib:${NO_SUCH_NAME:-none}${NO_SUCH_NAME:+x}${BASE:+:$BASE}:$$"
        WORD = "{{ word }}"
        THREADS = 1
        [steps.swept]
        run = "true"
        env = { THREADS = "1$THREADS" }
        [steps.once]
        over = []
        run = "true"
        """,
    )
    swept, once = tipc.load(path).plan()
    assert once.env == {"HOME_DIR": "/opt/kit", "LIBS": "/opt/kit/lib:none:/opt:$", "THREADS": "1"}
    assert swept.env == {**once.env, "WORD": "$BASE", "THREADS": "11"}


def test_built_in_names(project):
    text = """
        [steps.s]
        gpus = "10.0.0.1,10.0.0.2;2,3"
        run = "echo {{ name }} {{ root }} {{ job.id }} {{ job.gpus }} {{ job.gpu_count }} {{ functions }}"
        [vars]
        functions = "{{ version('3.10') > '3.9' }},{{ range(2) | join }}"
    """
    assert commands(project, text) == [f"echo m {project.root} m:s 2,3 2 True,01"]


@pytest.mark.parametrize("expression", ["''.__class__", "name.__class__.__mro__", "version.__globals__", "job._make"])
def test_expressions_are_sandboxed(project, expression):
    with pytest.raises(tipc.MatrixError):
        commands(project, f'[steps.s]\nrun = "echo {{{{ {expression} }}}}"')


def test_a_file_as_windows_saves_it_plans_the_same(project):
    clean = '[axes]\na = [1, 2]\n[steps.s]\nrun = """\necho {{ a }} \\\n  one\necho two\n"""\n'
    messy = "\ufeff\r\n" + clean.replace("[axes]", "  [axes]  \n").replace("\n", "\r\n")
    assert commands(project, messy.encode()) == commands(project, clean) == [f"echo {a} one\necho two\n" for a in "12"]
