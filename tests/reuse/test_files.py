"""Which changes to files make a job run again, and which do not."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import TIPC, is_alive, wait_until

import tipc
from tipc.reuse.files import index
from tipc.reuse.files import project as listing


def matrix(project, run="true", more="", **keys):
    lines = [f"{name} = {json.dumps(value)}" for name, value in {"run": run, **keys}.items()]
    project.write("m.toml", "\n".join(["[steps.s]", *lines, more]))


def reasons(project):
    """What `plan --changed` says, or nothing if no job would run."""
    return project.tipc("plan", "m.toml", "--changed").stdout if project.plan("m.toml", "--changed") else ""


def passes(project, *options):
    project.tipc("run", "m.toml", *options)
    assert not reasons(project)


@pytest.fixture(params=["in git", "outside git"])
def either(request, project, commit):
    project.write("net.py", "1")
    if request.param == "in git":
        commit()
    return project


def test_outputs_do_not_count_until_the_user_changes_them(either):
    matrix(either, "mkdir -p out; date +%N > out/a.bin; touch out/$RANDOM.log")
    passes(either)
    passes(either)
    either.write("out/a.bin", "mine")
    assert "out/a.bin has changed" in reasons(either)
    passes(either)


def test_deleting_an_output_counts(either):
    matrix(either, "date +%N > a.bin")
    passes(either)
    os.remove("a.bin")
    assert "a.bin is gone" in reasons(either)
    passes(either, "--changed")


def test_each_kind_of_change_is_named(either):
    matrix(either)
    passes(either)
    either.write("net.py", "1")
    assert not reasons(either)
    os.chmod("net.py", 0o755)
    assert "net.py has changed" in reasons(either)
    os.remove("net.py")
    assert "net.py is gone" in reasons(either)
    passes(either)
    either.write("a.txt", ""), either.write("b.txt", "")
    said = either.tipc("run", "m.toml", "--changed")
    assert "is new, and 1 more" in said.stdout + said.stderr and "--inputs" in said.stdout + said.stderr


def test_what_tipc_and_python_write_does_not_count(either):
    matrix(either)
    command = shlex.join(TIPC)
    script = f"""{command} run m.toml --out elsewhere --junit j.xml > first.log 2>&1
        {command} run m.toml | cat | tee second.log
        {command} report --format html -o page.html; {command} report > report.txt"""
    subprocess.run(["bash", "-ec", script], check=True, capture_output=True)
    for name in ("env/pyvenv.cfg", "env/lib/x.py", "__pycache__/net.pyc"):
        either.write(name, "")
    shutil.rmtree("elsewhere")
    assert not reasons(either)


@pytest.mark.parametrize(("name", "keys"), [("net.py", {}), ("data.txt", {"inputs": "*.txt"})])
@pytest.mark.parametrize("undone_by", ["job", "user"])
def test_an_edit_during_a_run_counts_even_when_undone(project, name, keys, undone_by):
    project.write(name, "1")
    matrix(project, f"echo 2 > {name}" + f"; printf 1 > {name}" * (undone_by == "job"), **keys)
    project.tipc("run", "m.toml")
    if undone_by == "user":
        project.write(name, "1")
    assert name in reasons(project)


def test_a_tracked_file_counts_whoever_wrote_it(project, commit):
    project.write("c.yaml", "1"), commit()
    matrix(project, "echo 2 > c.yaml")
    project.tipc("run", "m.toml")
    assert "c.yaml has changed" in reasons(project)


def test_a_listed_output_counts_when_a_later_run_rewrites_it(project):
    maker = '[steps.make]\nrun = "date +%N > w.bin"\ncreates = "w.bin"\ninputs = "m.toml"'
    matrix(project, inputs="*.bin", more=maker)
    passes(project)
    project.tipc("run", "m.toml", "--only", "m:make")
    assert "w.bin has changed" in reasons(project)


@pytest.mark.parametrize(
    "command",
    [
        "true src/a.py",
        "true --config=src/a.py",
        "true x,src/a.py",
        "true src/a.py::test[1]",
        "true < src/a.py",
        "bash -c 'cd src && true \"a.py\"'",
        "D=src; true $D/a.py",
        "for n in a b; do true src/$n.py; done",
        "true src/{a,b}.py",
        "true **/*.py",
        "true $PWD/src/a.py",
        "true -m src.a",
        "PYTHONPATH=src true -m a",
        "PATH=bin:$PATH tool",
        "sh bin/tool",
    ],
)
def test_a_named_file_counts(project, command):
    project.write("src/a.py", "1"), project.write("other.txt", "1")
    project.write("bin/tool", '#!/bin/sh\ntrue "$(dirname "$0")/../src/a.py"\n').chmod(0o755)
    matrix(project, command + "; true $UNKNOWN > /dev/null; true 2>> other.txt", inputs="m.toml")
    project.tipc("run", "m.toml")
    project.write("other.txt", "2")
    assert not reasons(project)
    project.write("src/a.py", "2")
    assert "src/a.py has changed" in reasons(project)


@pytest.mark.parametrize("inputs", [["**", "!**/*.md"], ["!docs"], [".", "!docs/**"]])
def test_exclusions_are_taken_from_the_folder_of_the_job(either, inputs):
    either.write("sub/a.txt", "1"), either.write("sub/docs/a.md", "1")
    matrix(either, cwd="sub", inputs=inputs)
    passes(either)
    either.write("sub/docs/a.md", "2")
    assert not reasons(either)
    either.write("sub/a.txt", "2")
    assert "sub/a.txt has changed" in reasons(either)


def test_a_pattern_that_matches_nothing_is_refused(project):
    matrix(project, inputs="scr/*.py")
    assert "no file matches 'scr/*.py'" in project.tipc("run", "m.toml", status=2).stderr


def test_a_loop_of_links_ends(project):
    project.write("src/a.py", "1"), os.symlink("..", "src/up")
    matrix(project, "true src/**/*.py")
    passes(project)


@pytest.mark.parametrize("name", ["module/a.txt", "module/new.txt", "nested/a.txt", "top.txt"])
def test_the_whole_repository_counts_but_for_what_git_ignores(project, commit, monkeypatch, name):
    project.write("module/a.txt", "1"), commit("module")
    project.write(".gitignore", "ignored"), project.write("tests/keep", ""), commit()
    project.write("nested/a.txt", "1"), commit("nested")
    monkeypatch.chdir("tests")
    project.root /= "tests"
    matrix(project)
    passes(project)
    project.write("../ignored", "")
    assert not reasons(project)
    project.write(f"../{name}", "2")
    assert f"../{name}" in reasons(project)


def test_a_fresh_clone_with_the_cache_keeps_the_passes(project, commit, git, monkeypatch, tmp_path_factory):
    matrix(project, "date +%N > out.bin; true $PWD/m.toml"), commit()
    passes(project)
    git("clone", ".", clone := tmp_path_factory.mktemp("clone"))
    shutil.copytree(".tipc", clone / ".tipc")
    monkeypatch.chdir(clone)
    project.root = clone
    assert not reasons(project)


def test_a_killed_run_is_blamed_for_its_outputs_and_no_more(project):
    slow = "trap 'sleep 0.2; date > last.bin; exit' TERM; echo $PPID > pid; sleep 60 & wait"
    matrix(project, "date > a.bin", more=f'[steps.slow]\nneeds = ["s"]\nrun = "{slow}"')
    project.write("c.yaml", "1")
    process = project.start("run", "m.toml")
    supervisor = project.wait_for_line("pid")
    process.kill(), process.communicate()
    wait_until(lambda: not is_alive(supervisor))
    assert [job["id"] for job in project.plan("m.toml", "--changed")] == ["m:slow"]
    project.write("c.yaml", "2")
    assert "c.yaml has changed" in reasons(project)


def test_a_damaged_index_is_as_none_and_planning_writes_none(project):
    matrix(project)
    passes(project)
    Path(".tipc/files/index").write_bytes(b"junk")
    assert not reasons(project)
    assert project.read(".tipc/files/index") == "junk"


def test_past_the_limit_nothing_is_reused(project, monkeypatch):
    matrix(project), project.write("a", "")
    monkeypatch.setattr(listing, "MOST_FILES", 1)
    tipc.run(tipc.load("m.toml"))
    assert not tipc.run(tipc.load("m.toml"), changed=True).jobs[0].reused


def test_a_file_too_large_to_read_counts_by_its_times(project, monkeypatch):
    matrix(project), project.write("large", "1" * 200)
    monkeypatch.setattr(index, "_MOST_BYTES", 100)
    tipc.run(tipc.load("m.toml"))
    assert tipc.run(tipc.load("m.toml"), changed=True).jobs[0].reused
    project.write("large", "2" * 200)
    assert not tipc.run(tipc.load("m.toml"), changed=True).jobs[0].reused


def test_it_counts_where_a_link_to_a_folder_leads(either):
    either.write("a/x", "1"), either.write("b/x", "2"), os.symlink("a", "current")
    matrix(either)
    passes(either)
    os.remove("current"), os.symlink("b", "current")
    assert "current has changed" in reasons(either)


def test_a_needed_job_runs_again_in_a_fresh_checkout_with_the_cache(project, commit, git, tmp_path_factory):
    matrix(project, "touch w.bin", inputs="m.toml", more='[steps.use]\nneeds = ["s"]\nrun = "cat w.bin e.txt"')
    project.write("e.txt", "1"), project.write(".gitignore", "w.bin"), commit()
    passes(project)
    cache = shutil.copytree(".tipc", tmp_path_factory.mktemp("cache") / "tipc")
    git("clean", "-xfd")
    shutil.copytree(cache, ".tipc")
    assert not reasons(project)
    project.write("e.txt", "2")
    passes(project, "--changed")
    project.write("e.txt", "3")
    assert [job["id"] for job in project.plan("m.toml", "--changed")] == ["m:use"]


@pytest.fixture
def data(project, commit):
    """A repository that ignores all of its `data` folder but one file."""
    project.write(".gitignore", "data/*\n!data/README\nout\nlink"), project.write("data/README", "")
    commit()
    project.write("data/a.csv", "1"), project.write("data/deep/b.csv", "1")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("echo 2 > data/a.csv", "data/a.csv has changed"),
        ("touch data/deep/new.csv", "data/deep"),
        ("rm data/a.csv", "data/ has changed"),
        ("rm data/deep/b.csv", "data/deep/ has changed"),
        ("mv data elsewhere", "data/deep/ has changed, and 2 more"),
    ],
)
def test_a_named_folder_counts_although_git_ignores_it(project, data, change, said):
    matrix(project, "true --data=data/", inputs="m.toml")
    passes(project)
    subprocess.run(change, shell=True, check=True)
    assert said in reasons(project)
    passes(project, "--changed")


def test_a_named_link_to_a_folder_outside_the_project_counts(project, data, tmp_path_factory):
    first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
    os.symlink(first, "link"), os.symlink(".", second / "loop"), (second / "a.csv").touch()
    matrix(project, "true link")
    passes(project)
    os.remove("link"), os.symlink(second, "link")
    assert "has changed" in reasons(project)
    passes(project)
    (second / "a.csv").write_text("2")
    assert "link/a.csv has changed" in reasons(project)


def test_outputs_reports_and_checkouts_in_a_named_folder_do_not_count(project, data, git):
    matrix(project, "mkdir -p out data/cache; date +%N | tee out/a data/cache/b; ls . .. / /dev")
    passes(project, "--junit", "out/junit.xml")
    passes(project, "--junit", "out/junit.xml")
    os.remove("data/README"), git("checkout", "data/README")
    assert not reasons(project)


def test_a_named_folder_that_is_too_large_stops_reuse_until_it_is_excluded(project, data, monkeypatch):
    monkeypatch.setattr(listing, "MOST_FILES", 3)
    for inputs, is_reused in ((["m.toml"], False), (["m.toml", "!data"], True), (["m.toml", "!data/deep"], True)):
        matrix(project, "true data", inputs=inputs)
        tipc.run(tipc.load("m.toml"))
        assert tipc.run(tipc.load("m.toml"), changed=True).jobs[0].reused == is_reused


def test_a_listed_link_to_a_folder_counts_although_another_job_reads_the_whole_project(project, commit):
    project.write("a/x", "1"), os.symlink("a", "current"), commit()
    matrix(project, inputs="current", more='[steps.other]\nrun = "true"')
    passes(project)
    project.write("a/x", "2")
    assert "current/x has changed" in reasons(project)


@pytest.mark.parametrize("swap", ["ln -sfn v2 data/current", "mv data/v1 data/old; mv data/v2 data/v1"])
def test_swapping_a_folder_above_the_named_one_counts(project, data, swap):
    project.write("data/v1/train/a", "1"), project.write("data/v2/train/a", "2"), os.symlink("v1", "data/current")
    matrix(project, "true data/current/train")
    passes(project)
    subprocess.run(swap, shell=True, check=True)
    assert "data/current/train/ has changed" in reasons(project)
    passes(project, "--changed")


@pytest.mark.parametrize("change", ["ln -sfn v2 data/latest", "mkdir data/another_class", "rmdir data/empty"])
def test_links_and_empty_folders_in_a_named_folder_count(project, data, change):
    project.write("data/v1/a", "1"), project.write("data/v2/a", "2"), os.symlink("v1", "data/latest")
    os.mkdir("data/empty")
    matrix(project, "true data")
    passes(project)
    assert not reasons(project)
    subprocess.run(change, shell=True, check=True)
    assert reasons(project)


@pytest.mark.parametrize("folder", ["data", "data/deep"])
@pytest.mark.parametrize("later", ["a job writes", "a tracked file is edited"])
def test_a_later_change_in_a_named_folder_does_not_hide_a_deletion(project, data, folder, later):
    matrix(project, "true data", inputs="m.toml")
    project.write("other.toml", f'steps.s.run = "echo > {folder}/labels.cache"')
    passes(project)
    next(Path(folder).glob("*.csv")).unlink()
    project.tipc("run", "other.toml") if later == "a job writes" else project.write("data/README", "edited")
    assert reasons(project)


def test_passing_files_and_other_jobs_output_in_a_named_folder_do_not_count(project, data):
    matrix(project, "true data", inputs="m.toml")
    project.write("other.toml", 'steps.s.run = "echo > data/labels.cache"')
    passes(project)
    project.write("data/__pycache__/a.pyc", ""), project.write("data/.a.swp", "").unlink()
    project.tipc("run", "other.toml")
    assert not reasons(project)


def test_a_folder_that_a_script_outside_the_project_names_does_not_count(project, tmp_path_factory):
    tools = tmp_path_factory.mktemp("tools")
    (tools / "shim.sh").write_text(f"ls {tools}")
    matrix(project, f"bash {tools}/shim.sh")
    passes(project)
    (tools / "another").touch()
    assert not reasons(project)
    matrix(project, f"bash {tools}/shim.sh {tools}")
    passes(project)
    (tools / "a third").touch()
    assert "has changed" in reasons(project)
