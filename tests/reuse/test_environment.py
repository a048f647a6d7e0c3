"""The environment part of the key: what counts, what does not, and how a difference is worded."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from installs import install, make_venv

import tipc
from tipc.reuse.environment import Environments
from tipc.reuse.interpreters import behind_shim


@pytest.fixture(autouse=True)
def outside(project, monkeypatch):
    """The project is a folder of its own, and the only Python on the PATH is one without packages."""
    make_venv(project.root / "base")
    (project.root / "work").mkdir()
    monkeypatch.chdir("work")
    monkeypatch.setenv("PATH", f"{project.root}/base/bin:/usr/bin:/bin")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return project.root


def job_of(command, **keys):
    [job] = tipc.Matrix("m", steps={"s": tipc.Step(command, **keys)}).plan()
    return job


def remember(command="true", **keys):
    """Returns a function that says why a later run would not reuse this job, or None."""
    job, first = job_of(command, **keys), Environments(["local"], False, [])
    digests = first.digests(job)

    def reason(executor=("local",), ignored=()):
        found = Environments(executor, False, ignored).difference(job, digests, first.tables)
        return found and found.text

    return reason


@pytest.mark.parametrize("name", ["DTYPE", "BUILD_TYPE", "CI_MODEL", "LD_LIBRARY_PATH", "MASTER_PORT", "TOKEN_LIMIT"])
def test_a_variable_counts_unless_it_is_ignored(monkeypatch, name):
    reason = remember()
    monkeypatch.setenv(name, "512")
    assert reason() == f"{name} differs"
    assert reason(ignored=[f"{name[:3]}*"]) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("DATA_KEY", "{}"), ("IR_PASS", "{}"), ("TOKEN_DROP_POLICY", "{}"), ("ARGS", "--moe-token-dispatcher-type {}")],
)
def test_a_setting_that_is_masked_like_a_secret_still_counts(monkeypatch, name, value):
    monkeypatch.setenv(name, value.format("alltoall"))
    reason = remember()
    assert reason() is None
    monkeypatch.setenv(name, value.format("allgather"))
    assert reason() == f"{name} differs"


def test_variables_of_a_session_count_only_for_a_job_that_names_them(monkeypatch):
    plain, naming = remember(), remember("echo $GITHUB_SHA")
    login = "SSH_TTY TMUX_PANE TERM LC_ALL XDG_SESSION_ID CONDA_SHLVL HF_TOKEN TIPC_HISTORY"
    pipeline = "GITHUB_SHA CI_PIPELINE_ID BUILD_NUMBER BUILDKITE_JOB_ID SLURM_JOB_ID DB_SERVICE_HOST DB_PORT"
    for name in f"{login} {pipeline}".split():
        monkeypatch.setenv(name, "something else")
    assert (plain(), naming()) == (None, "GITHUB_SHA differs")


def test_a_variable_that_the_job_sets_is_not_inherited(monkeypatch):
    reason = remember(env={"DTYPE": "fp32"})
    monkeypatch.setenv("DTYPE", "fp16")
    assert reason() is None


def test_a_login_in_an_address_does_not_count_and_no_value_is_stored(monkeypatch):
    monkeypatch.setenv("STORE", "https://me:first-word@store.invalid/a")
    reason, environments = remember(), Environments(["slurm", "--token=first-word"], False, [])
    environments.digests(job_of("true"))
    assert "first-word" not in json.dumps(environments.tables)
    assert "store.invalid" not in json.dumps(environments.tables)
    monkeypatch.setenv("STORE", "https://me:second-word@store.invalid/a")
    assert reason() is None
    monkeypatch.setenv("STORE", "https://me:second-word@store.invalid/b")
    assert reason() == "STORE differs"


@pytest.mark.parametrize(("cards", "expected"), [("2,3", None), ("", "CUDA_VISIBLE_DEVICES differs")])
def test_it_matters_only_whether_any_card_is_visible(monkeypatch, cards, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    reason = remember()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", cards)
    assert reason() == expected


def test_the_machine_the_driver_and_the_executor_count(monkeypatch):
    library = SimpleNamespace(NVMLError=OSError, nvmlInit=lambda: None, nvmlDeviceGetCount=lambda: 2)
    library.nvmlSystemGetDriverVersion, library.nvmlDeviceGetName = lambda: "550.54", lambda _: b"A100"
    monkeypatch.setitem(sys.modules, "pynvml", library)
    unnamed = remember()
    monkeypatch.setenv("TIPC_MACHINE", "rack #1")
    named = remember()
    assert unnamed().endswith("2 x A100 -> rack #1")
    assert "executor local -> slurm" in named(executor=["slurm"])
    library.nvmlSystemGetDriverVersion, library.nvmlDeviceGetName = lambda: "570.86", lambda _: "H100"
    assert named() == "NVIDIA driver 550.54 -> 570.86"


@pytest.mark.parametrize(
    ("venv", "command"),
    [
        ("../base", "bash job.sh"),
        ("tools", "bash job.sh"),
        ("../other", "../other/bin/python3 t.py"),
        ("../other", "source ../other/bin/activate && python t.py"),
        ("../other", "PATH=../other/bin:/bin python t.py"),
        ("../other", "./tool"),
    ],
)
def test_the_packages_of_each_interpreter_that_a_job_may_start_count(project, venv, command):
    make_venv(venv)
    project.write("work/tool", f"#!{project.root}/other/bin/python\n").chmod(0o755)
    install(venv, "1.4")
    reason = remember(command)
    install(venv, "1.4")
    assert reason() is None
    install(venv, "1.4", build="patched")
    assert reason() == "fw 1.4 has changed"
    install(venv, "2.7")
    assert reason() == "fw 1.4 -> 2.7"


def test_it_counts_which_of_two_environments_is_active(monkeypatch):
    for name, version in (("a", "1"), ("b", "2")):
        install(make_venv(name), version)
    monkeypatch.setenv("PATH", "a/bin")
    reason = remember("python t.py")
    monkeypatch.setenv("PATH", "b/bin")
    assert reason() == "fw 1 -> 2"


@pytest.mark.parametrize("way", ["variable", "command", "editable"])
def test_code_outside_the_project_counts(project, outside, way):
    project.write("lib/net.py", "1"), project.write("work/own.py", "1")
    if way == "editable":
        origin = {"url": (outside / "lib").as_uri(), "dir_info": {"editable": True}}
        (install("../base", "1") / "direct_url.json").write_text(json.dumps(origin))
    env = {"PYTHONPATH": ".:../lib" if way == "variable" else "."}
    reason = remember("PYTHONPATH=../lib " * (way == "command") + "python t.py", env=env)
    project.write("lib/notes.txt", ""), project.write("work/own.py", "2")
    assert reason() is None
    project.write("lib/net.py", "2")
    assert reason() == f"the code in {outside}/lib has changed"


def test_an_interpreter_is_asked_again_only_after_a_job_has_installed_something(project, outside):
    project.write("work/python", f'#!/bin/sh\necho >> asked; exec {outside}/base/bin/python "$@"').chmod(0o755)
    job, environments = job_of("./python t.py"), Environments(["local"], False, [])
    seen = [environments.digests(job), environments.digests(job)]
    assert project.read("work/asked") == "\n"
    install("../base", "1")
    seen.append(environments.digests(job))
    make_venv("venv")
    seen.append(environments.digests(job))
    assert len(set(seen)) == 3


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("conda run -n fw python t.py", "tipc cannot see the environment that conda starts"),
        ("/usr/bin/docker exec box true", "tipc cannot see the environment that docker starts"),
        ("cd sub && venv/bin/python t.py", "tipc cannot find venv/bin/python"),
        ("./python t.py", "./python does not say which packages it has"),
        ("echo conda python2", None),
    ],
)
def test_nothing_is_reused_where_the_environment_cannot_be_read(project, command, expected):
    project.write("work/python", "#!/bin/sh\necho hello").chmod(0o755)
    assert remember(command)() == expected


def test_a_script_that_could_not_answer_is_not_started(project):
    project.write("work/python", '#!/bin/sh\necho "$1" >> calls').chmod(0o755)
    assert remember("./python t.py")() == "./python does not say which packages it has"
    assert not os.path.exists("calls")


def test_a_result_whose_environment_is_unknown_is_not_reused():
    reason = remember("../late/bin/python t.py")
    make_venv("../late")
    assert reason() == "its environment could not be read when it ran"
    for digests in ("", "lost tables"):
        assert Environments(["local"], False, []).difference(job_of("true"), digests, {})


def test_a_pyenv_shim_leads_to_the_version_that_it_would_pick(tmp_path):
    for name in ("shims/python", "versions/3.10.1/bin/python", "versions/3.12.0/bin/python", "work/deep/x"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()

    def picked(**env):
        return os.path.relpath(behind_shim(f"{tmp_path}/shims/python", f"{tmp_path}/work/deep", env), tmp_path)

    (tmp_path / "version").write_text("3.10.1\n")
    assert picked() == "versions/3.10.1/bin/python"
    (tmp_path / "work/.python-version").write_text("3.12.0\n")
    assert picked() == "versions/3.12.0/bin/python"
    assert picked(PYENV_VERSION="3.10.1") == "versions/3.10.1/bin/python"
    assert picked(PYENV_VERSION="3.10") == "shims/python"  # only pyenv knows what a prefix stands for


@pytest.mark.parametrize(
    "script",
    [
        ". ../other/bin/activate; python -V",
        "PY=../other/bin/python; $PY -V",
        'ROOT=$(dirname "$0"); . "$ROOT/../other/bin/activate"',
        '. "$(dirname "$0")/../other/bin/activate"',
        "for each in ../other; do . $each/bin/activate; done",
        "true || conda activate other",
    ],
)
def test_the_environment_that_a_script_enters_counts(project, script):
    make_venv("../other"), install("../other", "1.4")
    project.write("work/job.sh", script)
    matrix = tipc.Matrix("m", steps={"s": tipc.Step("bash job.sh")})
    tipc.run(matrix)
    assert tipc.run(matrix, changed=True).jobs[0].reused == ("other/bin" in script)
    install("../other", "2.7")
    assert not tipc.run(matrix, changed=True).jobs[0].reused


def install_with_files(venv):
    """Installs `fw` as pip would, with the RECORD last, and returns the package's folder."""
    metadata = install(venv, "1.4")
    (package := metadata.parent / "fw").mkdir(exist_ok=True)
    for name in ("__init__.py", "ops.py", "kernels.json"):
        (package / name).write_text("")
    (metadata / "RECORD").write_text("fw/__init__.py,,\nfw/ops.py,,\nfw/kernels.json,,\nmoved/script,,\n")
    return package.absolute()


@pytest.mark.parametrize(
    "change",
    [
        "echo 1/0 > ops.py",
        "echo {} > kernels.json",
        "cp -p OLD ops.py",
        "rm ops.py",
        "touch ../sitecustomize.py",
    ],
)
@pytest.mark.parametrize("way", ["changed", "resume"])
def test_a_patch_to_an_installed_package_counts(project, change, way):
    package, matrix = install_with_files("../base"), tipc.Matrix("m", steps={"s": tipc.Step("python -c 'import fw'")})
    os.utime(old := project.write("old.py", "1/0"), (1, 1))
    first = tipc.run(matrix)
    again = {"changed": True} if way == "changed" else {"resume": True, "out": first.folder}
    assert tipc.run(matrix, **again).jobs[0].reused
    subprocess.run(change.replace("OLD", str(old)), shell=True, cwd=package, check=True)
    assert not tipc.run(matrix, **again).jobs[0].reused
    assert tipc.run(matrix, **again).jobs[0].reused


def test_a_reinstall_that_undoes_a_patch_counts():
    (install_with_files("../base") / "ops.py").write_text("mended = True")
    matrix = tipc.Matrix("m", steps={"s": tipc.Step("python -B -c 'from fw.ops import mended'")})
    assert tipc.run(matrix).ok
    install_with_files("../base")
    assert not tipc.run(matrix, changed=True).ok


def test_a_patch_during_the_run_counts(project):
    project.write("work/patch", f"echo 1 > {install_with_files('../base')}/ops.py")
    matrix = tipc.Matrix("m", steps={"s": tipc.Step("sh < patch")})
    tipc.run(matrix)
    assert not tipc.run(matrix, changed=True).jobs[0].reused


def test_caches_links_and_the_installs_of_a_job_are_no_patch(project):
    package = install_with_files("../base")
    reinstall = f"cd {package}; touch ops.py; touch ../fw-1.4.dist-info/RECORD"
    project.write("work/reinstall", reinstall)
    matrix = tipc.Matrix("m", steps={"s": tipc.Step("sh < reinstall")})
    tipc.run(matrix)
    subprocess.run([sys.executable, "-m", "compileall", "-q", package], check=True)
    (package / "tuning.log").touch()
    os.link(package / "ops.py", project.root / "in another environment")
    assert tipc.run(matrix, changed=True).jobs[0].reused


@pytest.mark.parametrize("is_patched", [False, True])
def test_a_new_checkout_with_the_cache_may_install_its_packages_anew(project, is_patched):
    install_with_files("../base")
    matrix = tipc.Matrix("m", steps={"s": tipc.Step("python -c 'import fw'")})
    tipc.run(matrix)
    shutil.rmtree("../base")
    package = install_with_files(make_venv("../base"))
    (package.parent / "_virtualenv.py").touch()
    os.rename(".tipc", "../cache")
    shutil.copytree("../cache", ".tipc")
    if is_patched:
        (package / "ops.py").write_text("1")
    assert tipc.run(matrix, changed=True).jobs[0].reused != is_patched


def test_a_reinstall_from_hard_links_counts(project):
    package, matrix = install_with_files("../base"), tipc.Matrix("m", steps={"s": tipc.Step("python -c 'import fw'")})
    for file in package.iterdir():
        os.link(file, project.root / file.name)
    tipc.run(matrix)
    assert tipc.run(matrix, changed=True).jobs[0].reused
    (package.parent / "fw-1.4.dist-info/RECORD").touch()  # This is the only file that uv writes anew.
    assert not tipc.run(matrix, changed=True).jobs[0].reused


@pytest.mark.parametrize("name", ["fix.pth", "sitecustomize.py"])
def test_deleting_a_file_that_was_added_to_site_packages_counts(name):
    (added := install_with_files("../base").parent / name).touch()
    reason = remember()
    added.unlink()
    assert "the code added to site-packages" in reason()


def test_the_keys_and_expiry_times_of_a_session_do_not_count(monkeypatch):
    reason = remember()
    for name in ("STARSHIP_SESSION_KEY", "AWS_CREDENTIAL_EXPIRATION", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"):
        monkeypatch.setenv(name, "something else")
    assert reason() is None


@pytest.mark.parametrize(("value", "expected"), [("cat-toy-{}", "MY_TOKEN differs"), ("hf_{}" + "x" * 33, None)])
def test_a_token_that_the_job_names_counts_only_if_it_is_too_short_for_a_credential(monkeypatch, value, expected):
    monkeypatch.setenv("MY_TOKEN", value.format(1))
    reason = remember("echo $MY_TOKEN")
    monkeypatch.setenv("MY_TOKEN", value.format(2))
    assert reason() == expected
