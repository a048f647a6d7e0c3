"""A mistake is an error on its line, before anything runs. A sound file loads."""

import re
import subprocess
import sys

import pytest

import tipc
from tipc.matrix.origin import Origin
from tipc.matrix.toml_reader import read_toml
from tipc.matrix.toml_writer import to_toml
from tipc.matrix.validate import validate
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite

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
vars.base = "rsenet"
vars.baseline = "none"
vars.accelerator = "cpu"
steps.all.run = "true"
"""
RESNET = "model is never 'resnt'; did you mean 'resnet'?"


def errors(project, text, **options):
    """Without the advice on how to keep a value."""
    project.write("m.toml", text.encode())
    try:
        tipc.load("m.toml", **options)
    except tipc.MatrixError as error:
        return [(fault.line, re.sub(r" \((to allow|if not|if both).*", "", fault.message)) for fault in error.faults]
    return []


def messages(project, condition, head=HEAD):
    found = errors(project, f'{head}\nexclude = ["{condition}"]')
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
        ("model == base", "model is never 'rsenet'; did you mean 'resnet'?"),
        ("model == 'swin'", "model is never 'swin'; choose from 'resnet', 'vit'"),
        ("gpu in [0]", "gpu is never 0; text equals only text, so write '0'"),
        ("'true' == amp", "amp is never 'true'; text equals only text, so write True"),
        ("kind == 'mutli'", "kind is never 'mutli'; did you mean 'multi'?"),
        ("size == 'larg'", "size is never 'larg'; did you mean 'large'?"),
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
        "accelerator == 'gpu' or model == baseline",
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
    [(number, message)] = errors(project, HEAD + line)
    assert (number, message.partition(": ")[2]) == (HEAD.count("\n") + 1, RESNET)


UNLISTED = {
    "an env axis": "axes.p = { env = 'NO_SUCH_NAME', default = ['fp32', 'fp16'] }",
    "a constant var": "vars.p = 'fp16'",
    "an env var": "vars.p = { env = 'NO_SUCH_NAME', default = 'fp16' }",
    "a long axis": f"axes.p = {['fp16', *map(str, range(10_000))]}",
    "many combinations": "".join(f"axes.{name} = {list(range(30))}\n" for name in "abc")
    + "vars.p = \"{{ 'fp16' if a + b > c else 'fp32' }}\"",
}


@pytest.mark.parametrize("name", UNLISTED)
@pytest.mark.parametrize("key", ["when = \"p == 'FP16'\"", "timeout = { by = 'p', FP16 = 5, default = 1 }"])
def test_a_typo_is_refused_even_if_the_values_cannot_all_be_listed(project, name, key):
    project.write("m.toml", f"{UNLISTED[name]}\nsteps.s = {{ run = 'true', {key} }}")
    assert "p is never 'FP16'; did you mean 'fp16'?" in project.tipc("run", "m.toml", status=2).stderr


@pytest.mark.parametrize(
    ("value", "wanted", "is_typo"),
    [
        ("resnet50", "rsenet50", True),
        ("resnet50", "resnext50", False),
        ("cu112", "cu121", False),
        ("bshd", "bhsd", False),
        ("gemma-2-7b", "gemma-27b", False),
        ("vit", "ViT", True),
        ("vit_b", "vit-b", True),
        ("cpu", "gpu", False),
        ("fp16", "bf16", False),
        ("float16", "bfloat16", False),
        ("resnet101", "resnet11", False),
        ("yolov5s", "yolov5m", False),
        ("3.12", "3.21", False),
    ],
)
def test_what_counts_as_a_typo_of_an_unlisted_value(project, value, wanted, is_typo):
    head = f"axes.x = {{ env = 'NO_SUCH_NAME', default = ['{value}'] }}\nsteps.s.run = 'x'"
    assert bool(messages(project, f"x in ['{wanted}']", head)) == is_typo
    assert messages(project, f"x | string in ['{wanted}']", head) == []


def test_a_shared_file_may_not_hold_a_typo_or_an_unknown_mode(project):
    project.write("common.toml", "steps.s = { run = 'x', when = \"model != 'rsenet' and mode != 'slow'\" }")
    found = errors(project, "include = ['common.toml']\nmodes = ['quick']\naxes.model = ['resnet']")
    assert [message for _, message in found] == [
        "steps.s.when: model is never 'rsenet'; did you mean 'resnet'?",
        "steps.s.when: mode is never 'slow'; choose from 'quick'",
    ]


def test_the_advice_for_an_unknown_mode_is_to_declare_it(project):
    project.write("m.toml", "modes = ['quick']\nsteps.s = { run = 'true', when = \"mode == 'slow'\" }")
    with pytest.raises(tipc.MatrixError, match="add it to `modes`"):
        tipc.load("m.toml")


def test_a_by_table_may_have_entries_for_two_similar_values(project):
    table = "{ by = 'x', resnet = 1, ResNet = 2, default = 3 }"
    axis = "{ env = 'NO_SUCH_NAME', default = ['resnet', 'vit'] }"
    assert errors(project, f"axes.x = {axis}\nsteps.s = {{ run = 'x', timeout = {table} }}") == []


def test_narrowing_an_axis_causes_no_error_and_hides_none(project):
    text = HEAD + "exclude = [\"model == 'resnet' and batch == 8\", \"model == 'resnt'\"]"
    assert [message for _, message in errors(project, text, set={"model": "vit"})] == [f"exclude: {RESNET}"]


def test_set_may_bring_the_value_that_a_file_names(project):
    text = "axes.model = ['resnet']\nsteps.s = { run = 'x', when = \"model == 'swin'\" }"
    assert errors(project, text)
    assert errors(project, text, set={"model": "swin"}) == []


def test_a_shared_file_may_name_the_values_of_other_matrices(project):
    shared = """
        vars.v = { by = 'model', vit = 1, resnet50 = 2, default = 0 }
        vars.w = { by = 'name', other = 1, default = 0 }
        vars.slow = ['vit']
        steps.s.run = '{{ v }} {{ w }}'
    """
    project.write("common.toml", shared)
    own = "include = ['common.toml']\nexclude = ['model in slow']\naxes.model = ['resnet18']"
    assert errors(project, own) == []
    assert [line for line, _ in errors(project, own + "\nsteps.s.when = \"model != 'vit'\"")] == [4]


@pytest.mark.parametrize(
    ("values", "condition"),
    [
        ("py = [3.8, 3.9, 3.10, 3.11]", "py < 3.9"),
        ("py = [3.8, 3.9]", "py < 3.10"),
        ("py = [3.11, 3.12]", "3.9 >= py"),
        ("py = [3.9, 3.10]", "3.8 < py <= 3.12"),
        ("py = [3.9, 3.10]", "py is ge 3.9"),
        ("x = [3.9, 3.10]", "x < 3.9"),
        ("lr = [3.9, 3.10]", "lr < 3.9"),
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
        ("x = [1.33, 1.41, 2.15]", "x < 1.5"),
        ("x = [1.1, 1.15, 1.2]", "x >= 1.2"),
        ("x = [1.10, 1.5]", "x | float > 1.2"),
        ("python = [0.25, 0.5]", "python > 0.3"),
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
        ("axes.u = ['https://me:word@host.invalid']\nsteps.s.run = 'x'", "axes.u: the credentials in this URL"),
        ("vars.include = ['common.toml']\nsteps.s.run = 'x'", "vars.include: to include files, move this above"),
    ],
)
def test_other_mistaken_lines(project, text, message):
    [(line, found)] = errors(project, text)
    assert (line, found[: len(message)]) == (1, message)


@pytest.mark.parametrize(
    "text",
    [
        "env.D = '~/d'\nsteps.s = { run = 'D=~/d ls ~/d', cwd = '~/d', creates = ['~/e'], env.E = '~/e' }",
        "vars.data = '~/data'\nsteps.s.run = 'ls {{ data | raw }}'",
        "axes.data = ['~/data']\nsteps.s.run = 'load {{ data | string }} --from=\\~/d'",
        "axes.repo = ['ssh://git@host.invalid/r', 'https://host.invalid/r@v1']\nsteps.s.run = 'x'",
        "vars.card = { env = 'CARD', default = 1 }\nsteps.s = { run = 'x', gpus = '{{ card }}' }",
        "axes.n = [1]\nsteps.s = { run = 'x', timeout = { by = 'n', 1 = 5, 2 = 9 } }",
        "axes.amp = [true]\nsteps.s = { run = 'x', when = 'amp != false' }",
        "steps.s.run = \"ssh host '~/run.sh'\"",
        "steps.s.run = \"echo \\\"see '~/d'\\\" # or '~/e'\"",
        "steps.s = { run = 'x', gpus = '2' }\nsteps.t = { run = 'x', gpus = 0 }\nsteps.u = { run = 'x', gpus = -1 }",
        "steps.s = { run = 'x', gpus = '{{ n }}' }\naxes.n = [0, 1, 2]",
        "vars.key = { env = 'HF_TOKEN' }\naxes.n = { env = 'MAX_TOKENS', default = 1 }\nsteps.s.run = 'x'",
    ],
)
def test_other_sound_lines(project, text):
    assert errors(project, text) == []


def test_where_may_name_only_values_that_some_matrix_has(project):
    project.write("a.toml", "axes.model = ['resnet']\nsteps.s.run = 'true'")
    project.write("b.toml", "axes.model = ['vit', 'swin']\naxes.py = [3.9, 3.10]\nsteps.s.run = 'true'")
    shown = project.tipc("run", ".", "--where", "model not in ['vit', 'swim']", status=2).stderr
    assert "--where: model is never 'swim'; did you mean 'swin'?" in shown
    assert "version(py)" in project.tipc("run", ".", "--where", "py >= 3.9", status=2).stderr
    assert len(project.plan(".", "--where", "model != 'swin'")) == 3
    assert len(project.plan("b.toml", "--set", "model=vit", "--where", "model != 'swin'")) == 2


def test_where_may_not_miss_a_matrix_whose_values_have_another_type(project):
    project.write("a.toml", "axes.batch = [1, 8]\nsteps.s.run = 'true'")
    project.write("b.toml", "axes.batch = ['1', 'auto']\nsteps.s.run = 'true'")
    assert "`| string`" in project.tipc("run", ".", "--where", "batch == 1", status=2).stderr
    assert len(project.plan(".", "--where", "batch | string == '1'")) == 2


def test_a_matrix_that_is_built_in_code_is_checked_too():
    with pytest.raises(tipc.MatrixError, match="never 'resnt'"):
        tipc.Matrix(axes={"model": ["resnet"]}, steps={"s": tipc.Step("x", when="model != 'resnt'")})


@pytest.mark.parametrize(
    ("axis", "options"),
    [
        ("a = { env = 'HF_TOKEN', default = ['x'] }", []),
        ("a = { env = 'MIRROR' }", []),
        ("api_key = ['x']", ["--set", "api_key=made-up-word"]),
        ("a = [{ api_key = 'x' }]", ["--set", "api_key=made-up-word"]),
        ("a = [1]", ["--set", "a=https://made-up-word@host.invalid"]),
    ],
)
def test_a_secret_in_an_axis_is_refused_and_not_shown(project, axis, options):
    project.write("m.toml", f"axes.{axis}\nsteps.s.run = 'true'")
    env = {"HF_TOKEN": "made-up-word", "MIRROR": "ftp://me:made-up-word@host.invalid"}
    done = project.tipc("run", "m.toml", *options, env=env, status=2)
    assert "m.toml:1" in done.stderr
    assert "made-up-word" not in done.stderr + done.stdout


def test_an_axis_from_a_variable_needs_no_default(project):
    project.write("m.toml", "axes.m = { env = 'MODELS' }\nsteps.s = { run = 'x', when = \"m != 'swin'\" }")
    assert len(project.plan("m.toml", env={"MODELS": "resnet vit"})) == 2
    for env in ({}, {"MODELS": " "}):
        assert (
            "m.toml:1: axes.m: the environment variable MODELS"
            in project.tipc("run", "m.toml", env=env, status=2).stderr
        )
    assert "warning: axes.m: $MODELS is not set" in project.tipc("check", "m.toml").stdout


def test_what_tipc_writes_as_toml_loads_with_the_same_jobs():
    steps = {"s": {"run": "load {{ data }} '~/a' --to=~/b", "gpus": "{{ card }}"}, "t": {"run": "x", "gpus": 2}}
    steps["u"] = {"run": "x '--to=~/b'", "gpus": "0,1", "env": {"HIP_VISIBLE_DEVICES": "0,1"}}
    spec = validate({"name": "m", "axes": {"card": [1, 2], "data": ["~/d"]}, "steps": steps}, Origin())
    before, after = (
        [(job.command, job.env) for job in Suite([each], None, Selection()).jobs()]
        for each in (spec, read_toml(to_toml(spec), "m.toml"))
    )
    assert before == after


def test_a_file_with_no_expression_does_not_load_jinja(project):
    project.write("m.toml", HEAD + "steps.s = { run = 'x {{ family }}', gpus = '{{ gpu }}' }")
    code = "import sys, tipc; list(tipc.load('m.toml').plan('quick')); print('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
