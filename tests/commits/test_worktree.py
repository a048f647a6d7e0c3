import os
import shlex
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import tipc
from tipc.commits.worktree import UnusableCommit, Worktree, clear_leftovers
from tipc.errors import TipcError
from tipc.git import resolve


def git(*words):
    settings = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.run(
        ["git", *settings, *map(str, words)], check=True, capture_output=True, text=True
    ).stdout.strip()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        Path(name).chmod(0o755 if text.startswith("#!") else 0o644)


def commit(files, folder="."):
    write(files)
    git("-C", folder, "init", "-b", "main")
    git("-C", folder, "add", "-A")
    git("-C", folder, "commit", "--allow-empty", "-m", "change")
    return git("-C", folder, "rev-parse", "HEAD")


def shell(command):
    return subprocess.run(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout.strip()


@pytest.fixture(autouse=True)
def top(project, monkeypatch):
    """A checkout whose package says "old" at the tag of that name, and "new" at its head."""
    (top := project.root / "my checkout").mkdir()
    monkeypatch.chdir(top)
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.root / "cache"))
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "TIPC_WORKTREES"):
        monkeypatch.delenv(name, raising=False)
    ignored = ".venv\ndata\nbuild\n*.so\n__pycache__\n"
    commit({".gitignore": ignored, "src/pkg/__init__.py": "age = 'old'", "show.py": "import pkg; print(pkg.age)"})
    git("tag", "old")
    commit({"src/pkg/__init__.py": "age = 'new'", "src/pkg/added.py": "", "src/extra.py": ""})
    return top


@pytest.fixture
def opened():
    made = []

    def open_at(ref="old", links=()):
        made.append(worktree := Worktree(links))
        worktree.check_out(ref)
        return worktree

    yield open_at
    for worktree in made:
        worktree.close()


@pytest.fixture
def run(opened, project):
    """Gives the output of a job at another commit."""

    def run_job(command, keys="", ref="old", links=()):
        (matrix := project.root / "m.toml").write_text(
            f"[steps.s]\nrun = '''{command} > {project.root}/said 2>&1'''\n{keys}"
        )
        worktree = opened(ref, links)
        with worktree.entered(lambda: tipc.load(matrix).plan()):
            tipc.run(tipc.load(matrix), out=worktree.scratch / "run")
        return (project.root / "said").read_text().strip()

    return run_job


def make_venv(folder=".venv", files=()):
    venv.create(folder, symlinks=True)
    site = next(Path(folder).absolute().glob("lib/*/site-packages"))
    write({site / name: text for name, text in dict(files).items()})
    return site


def state(top):
    return {path: path.read_bytes() for path in top.rglob("*") if path.is_file()}


def test_a_ref_that_is_missing_says_why(top, monkeypatch):
    assert resolve("old") == git("rev-parse", "HEAD~") and resolve(":/change") == git("rev-parse", "HEAD")
    for ref in ("nothing", "--all", "0" * 40, "old..main", "HEAD:src"):
        with pytest.raises(TipcError, match="fetch it first"):
            resolve(ref)
    git("clone", "--depth=1", top.as_uri(), "../shallow")
    monkeypatch.chdir("../shallow")
    git("checkout", "--detach"), git("branch", "-D", "main")
    with pytest.raises(TipcError, match="did you mean 'origin/main'"):
        resolve("main")
    with pytest.raises(TipcError, match="shallow"):
        resolve("HEAD~")
    monkeypatch.chdir("..")
    with pytest.raises(TipcError, match="not in a git repository"):
        resolve("main")


def test_the_checkout_and_the_process_are_left_as_they_were(top, opened, monkeypatch):
    hook = f"#!/bin/sh\ntouch '{top}/hook-ran'"
    write({f".git/hooks/{name}": hook for name in ("post-checkout", "post-index-change", "reference-transaction")})
    write({"show.py": "edited"})
    monkeypatch.setenv("GIT_DIR", str(top / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(top / ".git/index"))
    before = state(top), dict(os.environ), set(top.parent.iterdir())
    worktree = opened()
    with pytest.raises(KeyboardInterrupt), worktree.entered(list):
        assert shell("git describe --tags; git status --short; git tag mine") == "old"
        assert not any(worktree.scratch.is_relative_to(each) for each in (top, Path.cwd()))
        assert not Path.cwd().is_relative_to(top)
        raise KeyboardInterrupt
    worktree.close()
    assert (state(top), dict(os.environ), set(top.parent.iterdir())) == before and Path.cwd() == top


def test_nothing_is_left_of_the_commit_before(opened, monkeypatch, project):
    monkeypatch.setenv("PYTHONPATH", "src")
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(project.root / "bytecode"))
    worktree = opened()
    # With the same time and size, Python would take the old bytecode for good.
    show = "touch -d 2020-01-01 src/pkg/__init__.py; python3 show.py"
    with worktree.entered(list):
        assert shell(f"{show}; mkdir -p data/in; chmod 500 data; echo x > show.py") == "old"
    worktree.check_out("main")
    with worktree.entered(list):
        assert shell(f"{show}; git status --short --ignored") == "new"


def test_a_subfolder_has_its_counterpart(opened, monkeypatch):
    commit({"late/file": ""})
    monkeypatch.chdir("late")
    worktree = opened("main")
    with worktree.entered(list):
        assert os.listdir() == ["file"] and os.environ["PWD"] == os.getcwd()
    with pytest.raises(UnusableCommit, match="late does not exist"):
        worktree.check_out("old")


def test_variables_lead_into_the_tree_but_for_untracked_data(top, opened, monkeypatch):
    write({"data/set": "", "fresh/module.py": ""})
    os.symlink(top, alias := top.parent / "alias")
    values = {"A": "{0}/src:/usr:{0}/data", "B": "--config={0}/show.py -I{0}/src", "C": "{0}-other", "D": "{0}/out"}
    for name, value in (values | {"E": f"{alias}/src", "PYTHONPATH": "{0}/fresh"}).items():
        monkeypatch.setenv(name, value.format(top))
    with opened().entered(list):
        tree = os.getcwd()
        assert [os.environ[name] for name in "ABCDE"] == [
            f"{tree}/src:/usr:{top}/data",
            f"--config={tree}/show.py -I{tree}/src",
            f"{top}-other",
            f"{top}/out",
            f"{tree}/src",
        ]
        assert "No module named" in shell("python3 -c 'import module'")


def test_a_link_shows_data_and_is_never_deleted_through(top, opened):
    write({"data/deep/set": "kept"})
    worktree = opened(links=["data/deep", "data/"])
    worktree.check_out("main")
    with worktree.entered(list):
        assert shell("cat data/deep/set") == "kept"
    worktree.close()
    assert (top / "data/deep/set").read_text() == "kept"


@pytest.mark.parametrize(
    ("link", "said"), [("absent", "no such"), ("src", "tracks"), (".", "tracks"), (".git", "tracks"), ("..", "outside")]
)
def test_a_bad_link_is_refused(link, said):
    with pytest.raises(TipcError, match=said):
        Worktree([link])


def test_a_commit_that_tracks_a_linked_path_is_unusable(opened):
    tracking = commit({"set": "theirs"})
    git("rm", "--cached", "set")
    with pytest.raises(UnusableCommit, match="in the place of set"):
        opened(tracking, ["set"])


def test_a_killed_runs_worktree_is_cleared_and_a_live_one_is_not(top, opened):
    site = make_venv(files={"pkg.pth": f"{top}/src"})
    write({"../m.toml": '[steps.s]\nrun = "true"', "../.tipc-of-the-user/file": ""})
    live = opened()
    before = set(top.parent.iterdir()), os.listdir(site)
    script = """
import os, tipc, tipc.commits.worktree as w
worktree = w.Worktree([])
worktree.check_out("old")
with worktree.entered(lambda: tipc.load("../m.toml").plan()):
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert set(top.parent.iterdir()) > before[0] and len(os.listdir(site)) == 2
    assert shell(".venv/bin/python show.py") == "new"
    clear_leftovers()
    assert (set(top.parent.iterdir()), os.listdir(site)) == before and live.scratch.exists()


@pytest.mark.parametrize("kind", ["shallow", "partial", "sparse", "linked"])
def test_other_kinds_of_checkout(kind, top, opened, monkeypatch):
    commit({})
    git("config", "uploadpack.allowFilter", "true")
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    options = {"shallow": "--depth=2", "partial": "--filter=blob:none", "sparse": "--sparse"}
    other = top / "data/other" if kind == "linked" else top.parent / "other"
    git(*(["worktree", "add"] if kind == "linked" else ["clone", options[kind], top.as_uri()]), other)
    monkeypatch.chdir(other)
    with opened("HEAD~" if kind == "shallow" else "old").entered(list):
        age = "new" if kind == "shallow" else "old"
        assert shell("PYTHONPATH=src python3 show.py; git rev-list --count HEAD") == f"{age}\n1"
        assert not Path.cwd().is_relative_to(top)


def test_files_go_through_the_repositorys_filters_as_for_lfs(opened):
    git("config", "filter.big.smudge", "sed s/pointer/content/")
    commit({".gitattributes": "*.bin filter=big", "a.bin": "pointer"})
    with opened("main").entered(list):
        assert shell("cat a.bin") == "content"


def test_a_submodule_is_at_its_own_commit_even_after_its_removal(top, opened):
    commit({"../lib/v": "one"}, "../lib")
    git("submodule", "add", top.parent / "lib", "third party/lib")
    first = commit({})
    commit({"third party/lib/v": "two"}, "third party/lib"), commit({})
    for change in ("status", "rm 'third party/lib'"):
        git(*shlex.split(change))
        with opened(first).entered(list):
            assert shell("cat 'third party/lib/v'") == "one"
    os.rename(".git/modules", "../modules")
    with pytest.raises(UnusableCommit, match="has no copy"):
        opened(first)


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        (".venv/bin/python show.py", ""),
        (".venv/bin/python -I show.py", ""),
        ("env -i .venv/bin/python show.py", ""),
        ("PYTHONPATH=. .venv/bin/python show.py", ""),
        (".venv/bin/python show.py", "env.PYTHONPATH = 'other'"),
        (". .venv/bin/activate; cd /; python -c 'import pkg; print(pkg.age)'", ""),
    ],
)
def test_an_editable_install_leads_into_the_tree(command, keys, top, run):
    make_venv(files={"pkg.pth": f"{top}/src"})
    assert run(command, keys) == "old"
    assert shell(".venv/bin/python show.py") == "new"


def test_a_package_that_is_linked_into_a_nested_environment(top, run):
    (make_venv("data/envs/a") / "pkg").symlink_to(top / "src/pkg")
    assert run("data/envs/a/bin/python -I show.py") == "old"


@pytest.mark.parametrize("module", ["extra", "pkg.added", "uncommitted"])
def test_a_later_module_is_not_found_in_the_checkout(module, top, run):
    make_venv(files={"pkg.pth": f"{top}/src"})
    write({"src/uncommitted/__init__.py": ""})
    assert f"No module named '{module}'" in run(f".venv/bin/python -c 'import {module}'")


def test_the_environments_own_sitecustomize_still_runs(run):
    make_venv(files={"sitecustomize.py": "print('customized')"})
    assert run(".venv/bin/python -c 'import sitecustomize as s; print(s.__file__[-30:])'").split() == [
        "customized",
        "site-packages/sitecustomize.py",
    ]


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("python3 'TOP/show.py'", ""),
        ("cat 'TOP'/src/*.py", ""),
        ("cat '../my checkout/show.py'", ""),
        ("true", "env.CONFIG = 'TOP/show.py'"),
        ("true", "env.PYTHONPATH = 'a:TOP/fresh'"),
        ("true", "cwd = 'TOP'"),
    ],
)
def test_a_path_into_the_checkout_is_refused(command, keys, top, run):
    write({"fresh/module.py": ""})
    with pytest.raises(TipcError, match=r"m:s names .* in the checkout"):
        run(command.replace("TOP", str(top)), keys.replace("TOP", str(top)))


def test_a_program_that_is_a_link_into_the_checkout_is_refused(top, run, monkeypatch):
    commit({"train.sh": "#!/bin/sh"})
    (top.parent / "train").symlink_to(top / "train.sh")
    monkeypatch.setenv("PATH", f"{top.parent}:{os.environ['PATH']}")
    with pytest.raises(TipcError, match=r"names .*train\.sh"):
        run("train")


def test_a_program_that_was_built_in_the_checkout_is_refused_unless_it_is_linked(top, run):
    write({"build/bench": "#!/bin/sh\necho built"})
    with pytest.raises(TipcError, match="a program in the checkout"):
        run(f"'{top}/build/bench'")
    assert run(f"'{top}/build/bench'", links=["build"]) == "built"


def test_packages_that_cannot_be_written_are_refused(top, run, monkeypatch):
    def refuse(*_):
        raise PermissionError  # permissions do not hold for root

    make_venv(files={"pkg.pth": f"{top}/src"})
    monkeypatch.setattr("tipc.commits.place.Place.add_start_up_file", refuse)
    with pytest.raises(TipcError, match="read-only"):
        run(".venv/bin/python show.py")


@pytest.mark.skipif("TIPC_TEST_OLD_PYTHON" not in os.environ, reason="needs Python 3.7")
def test_the_oldest_python_is_led_into_the_tree(top, run):
    subprocess.run([os.environ["TIPC_TEST_OLD_PYTHON"], "-m", "venv", "--without-pip", ".venv"], check=True)
    write({next(top.glob(".venv/lib/*/site-packages")) / "pkg.pth": f"{top}/src"})
    assert run("(.venv/bin/python show.py; .venv/bin/python -I show.py)") == "old\nold"


def test_a_full_path_to_untracked_data_is_allowed(top, run):
    write({"data/set": "data"})
    assert run(f"cat '{top}/data/set' {{{{ root }}}}/src/pkg/__init__.py") == "dataage = 'old'"


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess; subprocess.run(['python3', PATH])",
        "import importlib.machinery as m; m.SourceFileLoader('x', PATH).get_code('x')",
    ],
)
def test_a_job_that_finds_its_own_way_to_the_checkout_is_refused(code, top, run):
    commit({"find.py": code.replace("PATH", repr(str(top / "show.py")))})
    with pytest.raises(TipcError, match=r"show\.py, which is the checkout's"):
        run("python3 find.py", ref="main")


def installed(record="pkg/__init__.py", origin="{}"):
    files = {"METADATA": "Name: my-tool", "RECORD": f"{record},,", "direct_url.json": origin}
    return {f"my_tool-1.dist-info/{name}": text for name, text in files.items()}


def test_an_installed_copy_is_refused_only_where_it_shadows_the_tree(run):
    commit({"pyproject.toml": '[project]\nname = "My.Tool"'})
    make_venv(files=installed() | {"pkg/__init__.py": "age = 'copy'"})
    assert run("PYTHONPATH=src .venv/bin/python show.py") == "old"
    with pytest.raises(TipcError, match=r"imports pkg from .*site-packages.*pip install -e"):
        run(".venv/bin/python -I show.py")


def test_a_copy_in_a_build_folder_is_refused(top, run, monkeypatch):
    write({"build/lib/pkg/__init__.py": "age = 'built'"})
    monkeypatch.setenv("PYTHONPATH", str(top / "build/lib"))
    with pytest.raises(TipcError, match=r"imports pkg from .*build/lib"):
        run("python3 show.py")


def test_compiled_code_is_refused_unless_it_is_linked(top, run):
    write({"src/pkg/_C.so": ""})
    with pytest.raises(TipcError, match=r"--link src/pkg/_C\.so"):
        run("true")
    assert "_C.so" in run("ls src/pkg", links=["src/pkg/_C.so"])
    make_venv(files=installed("pkg/_C.abi3.so", f'{{"url": "{top.as_uri()}", "dir_info": {{"editable": true}}}}'))
    with pytest.raises(TipcError, match="editable install of my-tool has compiled code"):
        run(".venv/bin/python show.py", links=["src/pkg/_C.so"])


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo .venv/bin/pip install -e .", "both sides use"),
        ("echo pip install {{ root }}/", "both sides use"),
        ("echo conda run python", "environment that conda starts"),
    ],
)
def test_an_environment_that_cannot_be_kept_apart_is_refused(command, said, run):
    make_venv()
    with pytest.raises(TipcError, match=said):
        run(command)


def test_an_install_into_a_jobs_own_environment_is_allowed(run):
    assert run("echo {{ job.dir }}/env/bin/pip install .").endswith("install .")


def test_an_install_from_the_tree_is_noticed(top, opened):
    site = make_venv()
    write({"../m.toml": '[steps.s]\nrun = "true"'})
    with pytest.raises(TipcError, match="install it again"), opened().entered(lambda: tipc.load("../m.toml").plan()):
        files = installed(origin=f'{{"url": "{Path.cwd().as_uri()}", "dir_info": {{}}}}')
        write({site / name: text for name, text in files.items()})


def test_jobs_are_examined_once_for_each_commit(opened):
    calls, worktree = [], opened()
    for _ in range(3):
        with worktree.entered(lambda: calls.append(os.getcwd()) or []):
            assert calls == [os.getcwd()]
