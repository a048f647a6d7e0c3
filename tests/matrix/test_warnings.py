"""A doubtful file loads, with a warning on the doubtful line. A sound one gets none."""

import subprocess
import sys

import pytest

import tipc

HEAD = """
modes = ["quick", "full"]
axes.model = ["resnet", "vit"]
axes.batch = [1, 8]
axes.amp = [true, false]
axes.device = [{ gpu = "0", kind = "single" }, { gpu = "0,1", kind = "multi" }]
axes.size = { by = "mode", quick = ["small"], full = "small large" }
axes.optimizer = { env = "NO_SUCH_NAME", default = ["momentum", "adam"] }
vars.family = { by = "model", resnet = "cnn", vit = "transformer" }
vars.skipped = ["resnt"]
vars.only = ""
vars.base = "resnt"
vars.accelerator = "cpu"
steps.all.run = "true"
"""
RESNET = "model is never 'resnt'; did you mean 'resnet'?"


def warnings(project, text, **options):
    project.write("m.toml", text.encode())
    return [(fault.line, fault.message) for fault in tipc.load("m.toml", **options)._spec.origin.warnings]


def messages(project, condition, head=HEAD):
    found = warnings(project, f'{head}\nexclude = ["{condition}"]')
    assert {line for line, _ in found} <= {head.count("\n") + 2}
    return [message.removeprefix("exclude: ") for _, message in found]


@pytest.mark.parametrize(
    "condition",
    [
        "model == 'resnt'",
        "'resnt' != model",
        "amp and not (model == 'resnt')",
        "model in ['vit', 'resnt']",
        "model not in ('resnt',)",
        "model in ['resnt', kind]",
        "model in skipped",
        "model in 'vit resnt'",
        "model in {'resnt': 1}",
        "model == base",
        "model is eq 'resnt'",
        "model is not in ['resnt']",
        "(model, batch) == ('resnt', 8)",
        "[batch, model] in [[1, 'vit'], [8, 'resnt']]",
        "{'resnt': true}.get(model)",
        "batch > 1 if model == 'resnt' else false",
    ],
)
def test_a_mistyped_value_in_any_comparison(project, condition):
    assert messages(project, condition) == [RESNET]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("batch == 4", "batch is never 4; choose from 1, 8"),
        ("model == 'ViT'", "model is never 'ViT'; did you mean 'vit'?"),
        ("model == 'swin'", "model is never 'swin'; choose from 'resnet', 'vit'"),
        ("gpu in [0]", "gpu is never 0; text equals only text, so write '0'"),
        ("'true' == amp", "amp is never 'true'; text equals only text, so write True"),
        ("kind == 'mutli'", "kind is never 'mutli'; did you mean 'multi'?"),
        ("size == 'larg'", "size is never 'larg'; did you mean 'large'?"),
        ("optimizer == 'momentun' or optimizer == 'mometum'", "optimizer is never 'mometum'; did you mean 'momentum'?"),
        ("family == 'cnm'", "family is never 'cnm'; did you mean 'cnn'?"),
        ("mode in ['quik']", "mode is never 'quik'; did you mean 'quick'?"),
        ("model | upper == 'RESNT'", "what this makes of model is never 'RESNT'; did you mean 'RESNET'?"),
        ("model.startswith('rsn')", "model never starts with 'rsn'; choose from 'resnet', 'vit'"),
        ("'resnt' in model", "model never contains 'resnt'; did you mean 'resnet'?"),
    ],
)
def test_other_values_that_never_occur(project, condition, message):
    assert messages(project, condition) == [message]


@pytest.mark.parametrize(
    "condition",
    [
        "model == 'vit' and batch != 8.0 and amp == true and size == 'large' and mode != 'full'",
        "optimizer in ['sgd', 'adamw']",
        "only != '' and model != only",
        "accelerator == 'gpu'",
        "batch % 16 == 0 or batch > 64 or ';' in gpu",
        "model.startswith(('res', 'v')) and 'net' in model",
        "model == kind or name == 'other' or 'a == 1' == 'b'",
    ],
)
def test_sound_conditions(project, condition):
    assert messages(project, condition) == []


@pytest.mark.parametrize(
    "line",
    [
        """steps.s = { run = "x", when = "model == 'resnt'" }""",
        """steps.s.run = ["x", { arg = "y", when = "model == 'resnt'" }]""",
        """steps.s.run = "x {{ '-y' if model == 'resnt' }}" """,
        """steps.s = { run = "x", env.A = { by = "amp", true = "{{ model == 'resnt' }}", false = "" } }""",
        """steps.s = { run = "x", timeout = { by = "model", resnt = 5, default = 1 } }""",
        """steps.s = { run = "x", metrics.m = { pattern = "(x)", min = { by = "model", resnt = 5, default = 1 } } }""",
        """vars.v = { by = "mode", quick = { by = "model", resnt = 5, default = 1 }, full = 2 }""",
        """vars.v = ["{{ model == 'resnt' }}"]""",
        """env.A = "{{ model != 'resnt' }}" """,
        """require = [{ that = "model != 'resnt'" }]""",
    ],
)
def test_a_mistyped_value_under_any_key(project, line):
    [(number, message)] = warnings(project, HEAD + line)
    assert (number, message.partition(": ")[2]) == (HEAD.count("\n") + 1, RESNET)


def test_narrowing_an_axis_causes_no_warning_and_hides_none(project):
    text = HEAD + "exclude = [\"model == 'resnet' and batch == 8\", \"model == 'resnt'\"]"
    assert [message for _, message in warnings(project, text, set={"model": "vit"})] == [f"exclude: {RESNET}"]


def test_a_shared_file_may_name_the_values_of_other_matrices(project):
    shared = "vars.v = { by = 'model', vit = 1, resnet50 = 2, resnt18 = 3, default = 0 }\nsteps.s.run = '{{ v }}'"
    project.write("common.toml", shared)
    found = warnings(project, "include = ['common.toml']\naxes.model = ['resnet18']")
    assert found == [(1, "vars.v.resnt18: model is never 'resnt18'; did you mean 'resnet18'?")]


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ("py = [3.8, 3.9, 3.10, 3.11]", "py < 3.9"),
        ("py = [3.8, 3.9]", "py < 3.10"),
        ("py = [3.11, 3.12]", "3.9 >= py"),
        ("py = [3.9, 3.10]", "3.8 < py <= 3.12"),
        ("py = [3.9, 3.10]", "py is ge 3.9"),
        ("x = [3.9, 3.10]", "x < 3.9"),
        ("x = [2.9, 2.11]", "x > 2.9"),
        ("x = ['3.9', '3.10']", "x < '3.9'"),
        ("x = ['0.9.1', '0.10.0']", "x < '0.9.5'"),
        ("x = ['3.9', '3.10']", "x | float < 3.9"),
        ("x = [3.9, 3.10]", "x | string < '3.9'"),
        ("x = [3.1, 3.10]", "x == 3.1"),
        ("x = [3.1, 3.10]", "x != 3.10"),
        ("x = [3.1, 3.10]", "x in [3.10]"),
        ("cuda = ['9.2', '11.8']", "cuda >= '10'"),
        ("gcc = ['9', '12']", "gcc >= '10'"),
        ("rows = [{ has = 2.10, needs_torch = 2.4 }]", "has < needs_torch"),
        ("py = { env = 'NO_SUCH_NAME', default = '3.9 3.10' }", "py < 3.9"),
        ("py = [3.9, 3.10]", "py == [3.9, 3.10] | max"),
        ("py = [3.9, 3.10]", "version(py) < 3.10"),
        ("py = [3.9, 3.10]", "version(py) < version(3.10)"),
    ],
)
def test_versions_compared_as_numbers_or_text(project, values, condition):
    [message] = messages(project, condition, f"axes.{values}\nsteps.s.run = 'x'")
    assert "version()" in message


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ("py = [3.8, 3.9, 3.10]", "version(py) < '3.9' or version(py) == '3.10'"),
        ("py = [3.8, 3.9]", "py < 3.9"),
        ("py = [3.9, 3.10]", "py == 3.10"),
        ("py = ['3.9', '3.10', 'pypy']", "py == '3.10'"),
        ("lr = [0.1, 0.01, 0.001, 1e-4]", "lr < 0.05"),
        ("x = [0.1, 0.10001, 0.25, 0.5]", "x < 0.3"),
        ("x = [0.05, 0.10, 0.15]", "x < 0.2"),
        ("x = [1.0, 1.25, 1.5]", "x > 1.3"),
        ("x = [1.1, 1.15, 1.2]", "x >= 1.2"),
        ("torch_scale = [1.10, 1.5]", "torch_scale > 1.2"),
    ],
)
def test_quantities_and_sound_comparisons_of_versions(project, values, condition):
    assert messages(project, condition, f"axes.{values}\nsteps.s.run = 'x'") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vars.data = '~/data'\nsteps.s.run = 'ls {{ data }}'", "vars.data: the ~ of '~/data' stays text"),
        ("vars.data = { env = 'D', default = '~/d' }\nsteps.s.run = 'x'", "vars.data.default: the ~ of '~/d'"),
        ("axes.data = ['/a', '~/b']\nsteps.s.run = 'x'", "axes.data: the ~ of '~/b'"),
        ("axes.r = [{ data = '~/b' }]\nsteps.s.run = 'x'", "axes.r: the ~ of '~/b'"),
        ("steps.s.run = 'ls \"~/{{ name }}\"'", "steps.s.run: bash leaves ~/"),
        ("steps.s.run = ['train', '--data=~/d']", "steps.s.run: bash leaves ~/"),
        ("steps.s = { run = 'x', skip_if = \"test -e $(ls '~/d')\" }", "steps.s.skip_if: bash leaves ~/"),
        (
            "steps.s = { run = 'x', gpus = 2 }",
            "steps.s.gpus: 2 is the id of one card, not a count; write gpu_count = 2",
        ),
        ("steps.s = { run = 'x', gpus = '{{ n }}' }\naxes.n = [1, 2, 4]", "steps.s.gpus: 4 is the id"),
        ("axes.key = { env = 'HF_TOKEN' }\nsteps.s.run = 'x'", "axes.key: $HF_TOKEN would become part of job ids"),
        ("vars.include = ['common.toml']\nsteps.s.run = 'x'", "vars.include: to include files, move this above"),
    ],
)
def test_other_doubtful_lines(project, text, message):
    [(line, found)] = warnings(project, text)
    assert (line, found[: len(message)]) == (1, message)


@pytest.mark.parametrize(
    "text",
    [
        "env.D = '~/d'\nsteps.s = { run = 'D=~/d ls ~/d', cwd = '~/d', creates = ['~/e'], env.E = '~/e' }",
        "vars.data = '~/data'\nsteps.s.run = 'ls {{ data | raw }}'",
        "steps.s.run = \"ssh host '~/run.sh'\"",
        "steps.s.run = \"echo \\\"see '~/d'\\\" # or '~/e'\"",
        "steps.s = { run = 'x', gpus = '2' }\nsteps.t = { run = 'x', gpus = 0 }\nsteps.u = { run = 'x', gpus = -1 }",
        "steps.s = { run = 'x', gpus = '{{ n }}' }\naxes.n = [0, 1, 2]",
        "vars.key = { env = 'HF_TOKEN' }\naxes.n = { env = 'MAX_TOKENS', default = 1 }\nsteps.s.run = 'x'",
    ],
)
def test_other_sound_lines(project, text):
    assert warnings(project, text) == []


def test_run_shows_the_warnings_of_the_file_and_of_where(project):
    project.write("a.toml", "exclude = [\"model == 'resnt'\"]\naxes.model = ['resnet']\nsteps.s.run = 'true'")
    project.write("b.toml", "axes.model = ['vit', 'swin']\nsteps.s.run = 'true'")
    shown = project.tipc("run", ".", "--where", "model not in ['vit', 'swim']").stderr.splitlines()
    assert shown[:2] == [
        "--where: warning: model is never 'swim'; did you mean 'swin'?",
        f"a.toml:1: warning: exclude: {RESNET}",
    ]


def test_a_file_with_no_expression_does_not_load_jinja(project):
    project.write("m.toml", HEAD + "steps.s = { run = 'x {{ family }}', gpus = '{{ gpu }}' }")
    code = "import sys, tipc; list(tipc.load('m.toml').plan('quick')); print('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
