"""Folder searches, `--edit`, `--append`, `--python`, and drivers where there is no sandbox."""

import os
import shlex
import sys

import pytest
from legacy_configs import config, line_of

import tipc
from tipc.errors import MatrixError, TipcError
from tipc.legacy.dialects.paddleocr import PaddleOCR
from tipc.legacy.drivers import fingerprint
from tipc.loading import LoadOptions, load_all

LITE = "lite_train_lite_infer"
MATRIX = '[steps.a]\nrun = "true"\n'


def found(*paths, **options):
    loaded = load_all(paths, LoadOptions(**options))
    return [each.path for each, _ in loaded.matrices], [str(error) for error in loaded.errors]


def test_links_are_followed_once_and_never_in_a_circle(project):
    for name in ("suite/z/m.toml", "elsewhere/n.toml", "beside.toml"):
        project.write(name, MATRIX)
    links = {"a": "z", "b.toml": "z/m.toml", "more": "../elsewhere", "again": "more", "z/self": "..", "up": ".."}
    for name, target in links.items():
        os.symlink(target, f"suite/{name}")
    assert found("suite") == (["suite/z/m.toml", "suite/again/n.toml"], [])
    assert found("suite", "elsewhere/n.toml")[0] == ["suite/z/m.toml", "elsewhere/n.toml"]


@pytest.mark.parametrize(("name", "is_refused"), [("models", True), ("v2.0", True), ("m.toml", True), ("w.pt", False)])
@pytest.mark.parametrize("target", ["nowhere", None])
def test_a_broken_link_is_refused_if_it_may_have_held_matrices(project, name, target, is_refused):
    project.write("suite/a.toml", MATRIX)
    os.symlink(target or name, f"suite/{name}")
    assert [f"suite/{name}: this link leads to" in error for error in found("suite")[1]] == [True] * is_refused


def test_a_folder_that_cannot_be_read_is_refused(project, monkeypatch):
    project.write("suite/a.toml", MATRIX)
    project.write("suite/locked/b.toml", MATRIX)
    scandir = os.scandir

    def locked(path):  # root, which CI is, may read any folder
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", locked)
        assert found("suite")[1] == ["suite/locked: cannot read this folder: Permission denied"]


def test_a_shared_file_runs_only_where_it_is_named(project):
    project.write("suite/common.toml", MATRIX)
    project.write("suite/models/net.toml", 'include = [\n  "../common.toml",\n]\n')
    project.write("suite/pyproject.toml", '[tool.x]\ninclude = ["models/net.toml"]\n')
    assert found("suite") == (["suite/models/net.toml"], [])
    assert found("suite", "suite/common.toml")[0] == ["suite/common.toml", "suite/models/net.toml"]


def commands(matrix, step):
    return [job.command for job in matrix.plan(LITE) if job.step == step]


def test_edit_goes_by_key_or_by_line(project):
    path = project.write("c.txt", config("paddleocr"))
    for edit in ("--benchmark:a:b", {line_of("paddleocr", "--benchmark"): "a:b"}):
        assert all("--benchmark=a:b" in each for each in commands(tipc.load(path, edit=edit), "infer_cpu"))
    assert path.read_text() == config("paddleocr")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edit": "benchmark:False"}, "no config has the key 'benchmark'; did you mean '--benchmark'"),
        ({"edit": "14:x"}, "no config has a `key:value` on line 14"),
        ({"edit": "null:x"}, "all have the key `null`; name one, as in --edit 13:"),
        ({"edit": "--benchmark"}, "is not KEY:VALUE"),
        ({"edit": "gpu_list:0:"}, "c.txt:4: '0:' is not a GPU list"),
        ({"append": "trian=-v"}, "no step 'trian'; did you mean 'train'"),
        ({"append": "--seed=1"}, "is not STEP=WORDS"),
        ({"append": "train=it's"}, "is never closed"),
        ({"driver": "nothing.sh"}, "nothing.sh: cannot read it"),
    ],
)
def test_a_change_that_changes_nothing_is_an_error(project, options, message):
    with pytest.raises(MatrixError, match=message):
        tipc.load(project.write("c.txt", config("paddleocr")), **options)


def test_in_a_folder_one_config_with_the_key_is_enough(project):
    project.write("suite/a.txt", config("paddleocr"))
    project.write("suite/b.txt", config("paddleocr-supplementary"))
    assert found("suite", edits=["--benchmark:False"], appends=["export=-v"]) == (["suite/a.txt", "suite/b.txt"], [])
    project.write("m.toml", MATRIX)
    with pytest.raises(TipcError, match="--edit is for legacy configs"):
        found("m.toml", edits=["a:b"])


def test_appended_words_reach_the_program_and_not_what_follows_it(project):
    matrix = tipc.load(project.write("c.txt", config("paddledetection")), append=["export=--a {{b}}", "export=-c"])
    assert all(" --a {{b}} -c && (cp " in " ".join(shlex.split(each)) for each in commands(matrix, "export"))
    matrix = tipc.load(project.write("m.toml", '[steps.a]\nrun = """\necho a # why\n"""'), append={"a": "b"})
    assert [job.command for job in matrix.plan()] == ["echo a b"]


def test_the_rerun_command_has_the_changes(project):
    project.write("c.txt", config("paddleocr-supplementary", {4: ":-1", 5: ":False"}))
    options = ["--python", "false", "--edit", "model_type:tiny", "--append", "train=--x 'a b'"]
    said = project.tipc("run", "c.txt", LITE, *options, status=1).stdout
    _, _, *rerun = shlex.split(said.partition("rerun: ")[2].partition("\n")[0])
    [job] = project.plan(*rerun)
    assert "model_type=tiny" in job["command"]
    assert job["command"].endswith("--x 'a b'")


def test_a_relative_interpreter_is_found_from_a_step_s_own_folder(project):
    project.write("venv/bin/.keep", "")
    os.symlink(sys.executable, "venv/bin/python")
    matrix = tipc.load(project.write("c.txt", config("paddleclas")), set={"python": "venv/bin/python"})
    assert {job.command.split()[0] for job in matrix.plan(LITE) if job.cwd == "deploy"} == {
        f"{os.getcwd()}/venv/bin/python"
    }


@pytest.fixture
def fork(project):
    project.write("test_tipc/test_train_inference_python.sh", "python other.py\n")
    project.write("test_tipc/configs/c.txt", config("paddleocr", {9: ":8"}))
    return {"PATH": str(project.root), "XDG_CACHE_HOME": str(project.root)}  # and so no bubblewrap


def test_a_driver_that_is_unknown_and_cannot_be_recorded_is_refused(project, fork):
    said = project.tipc("plan", "test_tipc/configs", LITE, env=fork, status=2).stderr
    assert "test_train_inference_python.sh: cannot record this driver, since bubblewrap is not installed" in said
    assert "--dialect" in said
    assert "--dialect" in project.tipc("check", "test_tipc/configs", env=fork, status=1).stdout
    assert project.tipc("convert", "test_tipc/configs/c.txt", env=fork, status=2).stdout == ""
    assert "train.py" in project.tipc("plan", "test_tipc/configs", LITE, "--dialect", "paddleocr", env=fork).stdout
    script = "test_tipc/test_train_inference_python.sh"
    assert "bubblewrap is not installed" in project.tipc("import", script, env=fork, status=2).stderr


def test_a_known_driver_is_not_recorded(project, fork, monkeypatch):
    monkeypatch.setattr(PaddleOCR, "driver", fingerprint("# a comment\n  python other.py"))
    assert "train.py" in commands(tipc.load("test_tipc/configs/c.txt"), "train")[0]


@pytest.mark.parametrize(
    "text",
    [
        '[step.a]\nrun = "false"',
        '[stpes.a]\nrun = "false"',
        '[Steps.a]\nrun = "false"',
        '[[steps]]\nrun = "false"',
        '[steps a]\nrun = "false"',
        '[steps.a\nrun = "false"',
        'steps.a]\nrun = "false"',
        '\uff3bsteps.a\uff3d\nrun = "false"',
        'step.a.run = "false"',
        'steps:\n  a:\n    run: "false"',
        '[vars]\nx = 1\n[jobs.a]\nrun = "false"',
        'includes = ["good.toml"]',
        'inlcude = [\n  "../gone.toml",\n]',
        'Include = "good.toml"',
        'include: ["good.toml"]',
        "include = [good.toml]",
        'include = ["good"]',
        'extends = "good.toml"\n[vars]\nx = 1',
        '[vars]\nx = 1\ninclude = ["good.toml"]',
        '[step.a]\rrun = "false"',
        MATRIX.encode("utf-16"),
    ],
)
def test_a_matrix_with_a_slip_is_an_error(project, text):
    project.write("suite/good.toml", MATRIX)
    project.write("suite/slip.toml", text if isinstance(text, bytes) else text.encode())
    assert list(load_all(["suite"], LoadOptions()).broken) == ["suite/slip.toml"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[project]\nname = "x"\n[tool.hatch.envs.default.scripts]\nrun = "pytest"'),
        ("ruff.toml", 'extend = "../pyproject.toml"\ninclude = ["pyproject.toml", "*.py"]\n[lint]\nselect = ["E"]'),
        ("lint.toml", 'include = ["*.py"]\nexclude = ["good.toml"]'),
        ("mise.toml", '[vars]\nx = "1"\n[tasks.test]\nrun = "pytest"'),
        ("train.toml", 'base = "good"\nrun = "first"\nsteps = [30, 60]\n[step_lr]\ngamma = 0.1'),
        ("shared.toml", '# include = ["good.toml"]\n[vars]\nepochs = 2'),
        ("empty.toml", ""),
        ("requirements.txt", "numpy==2.2\npython-dateutil\n"),
        ("labels.txt", "python\ntrainer\ncat\n"),
        ("serving_notes.txt", "=====\nStart the server first.\n"),
        ("empty.txt", ""),
    ],
)
def test_an_unrelated_file_is_passed_over_and_is_no_matrix_that_was_left_out(project, name, text):
    project.write("suite/good.toml", MATRIX)
    project.write(f"suite/{name}", text)
    loaded = load_all(["suite"], LoadOptions())
    assert ([each.path for each, _ in loaded.matrices], loaded.left_out()) == (["suite/good.toml"], {})


BODY = config("paddleocr").partition("\n")[2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", BODY),
        ("c.txt", f"train_params\n{BODY}"),
        ("c.txt", f"oops\n===train_params===\n{BODY}"),
        ("c.txt", BODY.replace("python:", "pyhton:", 1)),
        ("c.txt", BODY.replace(":", "\uff1a")),
        ("c.txt", "===trian_params===\nmodel_name:net\n"),
        ("train_infer_python.txt", "model_name:net\npython:python3\n"),
    ],
    ids=range(7),
)
def test_a_damaged_config_is_an_error(project, name, text):
    project.write("suite/good.txt", config("paddleocr"))
    project.write(f"suite/{name}", text.encode())
    assert list(load_all(["suite"], LoadOptions()).broken) == [f"suite/{name}"]


def test_a_damaged_config_of_another_chain_is_an_error_where_that_chain_is_meant(project):
    project.write("suite/net_serving_python.txt", "model_name:net\npython:python3\n")
    assert load_all(["suite"], LoadOptions()).left_out() == {"suite/net_serving_python.txt": "the serving chain"}
    assert load_all(["suite"], LoadOptions(mode="serving_infer")).broken


def test_an_empty_config_is_left_out_by_name(project):
    project.write("suite/train_infer_python.txt", "")
    assert load_all(["suite"], LoadOptions()).left_out() == {"suite/train_infer_python.txt": "the file is empty"}


def test_a_config_yields_only_to_a_matrix(project):
    for name, text in {"a": MATRIX, "b": "[model]\nlayers = 3"}.items():
        project.write(f"suite/{name}.txt", config("paddleocr"))
        project.write(f"suite/{name}.toml", text)
    loaded = load_all(["suite"], LoadOptions(), prefer_toml=True)
    assert [each.path for each, _ in loaded.matrices] == ["suite/a.toml", "suite/b.txt"]
    assert loaded.left_out() == {"suite/a.txt": "converted to TOML"}


def test_a_broken_file_does_not_hide_a_mistyped_step(project):
    project.write("suite/good.toml", MATRIX)
    project.write("suite/slip.toml", "[step.a]")
    assert "no step 'b'" in project.tipc("plan", "suite", "--skip-broken", "--append", "b=-v", status=2).stderr
