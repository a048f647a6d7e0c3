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


def test_without_a_sandbox_the_assumed_dialect_is_named(project, fork):
    said = project.tipc("plan", "test_tipc/configs", LITE, env=fork).stderr
    assert "test_train_inference_python.sh: warning: this driver differs from those that tipc knows" in said
    assert "bubblewrap is not installed; the paddleocr dialect is assumed" in said
    assert "c.txt:9" not in said
    project.write("test_tipc/configs/c.txt", config("paddleocr").replace("##\n", "", 1))
    said = project.tipc("check", "test_tipc/configs", env=fork, status=1).stdout
    assert "no dialect fits test_tipc/configs/c.txt" in said
    assert "line is missing" not in said
    script = "test_tipc/test_train_inference_python.sh"
    assert "bubblewrap is not installed" in project.tipc("import", script, env=fork, status=2).stderr


def test_a_known_driver_is_not_recorded(project, fork, monkeypatch):
    monkeypatch.setattr(PaddleOCR, "driver", fingerprint("# a comment\n  python other.py"))
    assert "train.py" in commands(tipc.load("test_tipc/configs/c.txt"), "train")[0]


def test_a_matrix_with_a_slip_in_its_only_table_is_not_passed_over(project):
    project.write("suite/good.toml", '[steps.a]\nrun = "true"')
    project.write("suite/slip.toml", '[step.a]\nrun = "false"')
    assert "slip.toml" in project.tipc("run", "suite", status=2).stderr
