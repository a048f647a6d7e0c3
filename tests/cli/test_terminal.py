"""What people see: in a pipe, on a terminal, and when they ask for help."""

import os
import pty
import re
import subprocess

import pytest
from support import TIPC

from tipc.cli import COMMANDS
from tipc.text import strip_controls

CHATTY = '[axes]\nv = ["a", "b", "c"]\n[steps.s]\ngpus = 0\nrun = "for n in 1 2 3; do echo {{ v }}$n; sleep 0.15; done"'


def test_output_streams_while_the_job_runs(project):
    project.write("m.toml", 'steps.s.run = "echo early; until [ -e go ]; do sleep 0.02; done"')
    process = project.start("run", "m.toml")
    assert process.stdout.readline() == "early\n"
    project.write("go", "")
    assert "[1/1] passed m:s" in process.communicate(timeout=60)[1]


def test_parallel_output_is_held_back_and_shown_whole_when_verbose(project):
    project.write("m.toml", CHATTY)
    assert "a1" not in project.tipc("run", "m.toml", "--gpus", "0,1,2").stdout
    printed = project.tipc("run", "m.toml", "--gpus", "0,1,2", "-v").stdout
    assert all(f"--- m:s:v={v}\n{v}1\n{v}2\n{v}3\n" in printed for v in "abc")


def test_quiet_prints_only_the_summary(project):
    project.write("m.toml", CHATTY)
    done = project.tipc("run", "m.toml", "-q")
    assert (done.stderr, "a1" in done.stdout, "3 passed" in done.stdout) == ("", False, True)


def test_control_characters_never_reach_the_terminal(project):
    project.write("m.toml", 'axes.v = ["\\u001b[2J\\n"]\nsteps.s.run = "printf %s {{ v }}; cat noise; false"')
    project.write("noise", b"\x1b]0;title\x07\x9b\xff\x00\x08text")
    for done in (project.tipc("run", "m.toml", "-v", status=1), project.tipc("plan", "m.toml")):
        assert strip_controls(done.stdout + done.stderr) == done.stdout + done.stderr


def on_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100", "LINES": "30", **env}
    with subprocess.Popen([*TIPC, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        try:
            while data := os.read(ours, 65536):
                shown += data
        except OSError:  # how a terminal says that its other end is closed
            os.close(ours)
    return shown.decode()


def test_a_terminal_shows_progress_cards_and_time_left(project):
    project.write("m.toml", CHATTY.replace('"c"', '"[red]c"'))
    shown = on_terminal("run", "m.toml", "--gpus", "4,5")
    text = strip_controls(shown)
    assert "0/3 done, 2 running, 1 waiting" in text
    assert re.search(r"card 5 .* m:s:v=b", text)
    assert re.search(r"card \d .* m:s:v=\[red\]c", text)
    assert re.search(r"about .* left", text)
    colour = r"\x1b\[[0-9;]*[39][0-7]m"
    assert re.search(colour, shown)
    assert not re.search(colour, on_terminal("run", "m.toml", "--gpus", "4,5", NO_COLOR="1"))
    assert "waiting" not in on_terminal("run", "m.toml", "--gpus", "4,5", CI="true")
    assert "a1\r\n" in on_terminal("run", "m.toml", "--where", "v == 'a'")


@pytest.mark.parametrize("style", ["table", "shell", "jsonl"])
def test_plan_into_head_ends_quietly(project, style):
    project.write("m.toml", "".join(f"axes.{name} = {list(range(100))}\n" for name in "abcde") + 'steps.s.run = "true"')
    process = project.start("plan", "m.toml", "--format", style)
    assert process.stdout.readline()
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, "")


def test_a_run_outlives_its_reader_and_keeps_its_status(project):
    project.write("m.toml", 'axes.v = [1, 2]\nsteps.s.run = "seq 100000; test {{ v }} = 1"')
    process = project.start("run", "m.toml", "--out", "run")
    process.stdout.close()
    assert process.wait(60) == 1
    assert list(project.statuses().values()) == ["passed", "failed"]


def test_a_failed_run_does_not_pass_because_its_junit_report_meets_a_closed_pipe(project):
    project.write("m.toml", f'axes.v = {list(range(30))}\nsteps.s.run = "seq 100; false"')
    process = project.start("run", "m.toml", "--quiet", "--junit", "-")
    process.stdout.close()
    assert process.wait(60) == 1


def test_a_dry_run_into_a_closed_pipe_ends_quietly(project):
    project.write("m.toml", f'axes.v = {list(range(1000))}\nsteps.s.run = "true"')
    process = project.start("run", "m.toml", "--dry-run")
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.mark.parametrize("command", ["compare run run --format json", "run m.toml --quiet", "report run"])
def test_a_report_that_is_lost_to_a_full_disk_is_an_error(project, command):
    project.write("m.toml", 'steps.s.run = "true"')
    project.tipc("run", "m.toml", "--out", "run")
    with open("/dev/full", "w") as full:
        done = subprocess.run([*TIPC, *command.split()], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "No space left on device" in done.stderr


def test_the_shell_format_is_a_script_that_does_the_same(project):
    (project.root / "a b").mkdir()
    project.write(
        "m.toml",
        'axes.v = ["it\'s", "$x"]\n[steps.s]\ncwd = "a b"\nenv.V = "{{ v }}"\nrun = \'echo "${PWD##*/} $V" # note\'',
    )
    script = project.tipc("run", "m.toml", "--dry-run", "--format", "shell").stdout
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout == "a b it's\na b $x\n"


def test_a_format_without_a_dry_run_starts_no_job(project):
    project.write("m.toml", 'steps.s.run = "touch ran"')
    assert "--dry-run" in project.tipc("run", "m.toml", "--format", "shell", status=2).stderr
    assert not (project.root / "ran").exists()


def test_a_mode_may_share_its_name_with_a_folder(project):
    project.write("m.toml", 'modes = ["smoke", "full"]\nsteps.s.run = "echo {{ mode }}"')
    project.write("smoke/other.toml", 'modes = ["full"]\nsteps.s.run = "true"')
    assert [job["command"] for job in project.plan("m.toml", "smoke")] == ["echo smoke"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example(project, command):
    assert re.search(rf"Example.*:\n.*tipc {command}", project.tipc(command, "--help").stdout)


@pytest.mark.parametrize("command", ["run", "plan", "ab", "bisect"])
def test_every_option_stands_under_a_heading(project, command):
    shown = project.tipc(command, "--help").stdout
    assert re.search(r"\nSelecting jobs:\n  --where ", shown)
    assert re.search(r"\nOther options:\n  -h, --help .*\n\Z", shown)


def test_completion_offers_commands_options_and_modes(project):
    project.write("m.toml", 'modes = ["smoke", "full"]\nsteps.s.run = "true"')
    subprocess.run(["bash", "-n"], input=project.tipc("completion", "bash").stdout, text=True, check=True)
    for typed, offered in (("tipc ru", "run"), ("tipc run --fail-", "--fail-fast"), ("tipc run m.toml sm", "smoke")):
        env = {"_TIPC_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        assert project.tipc(env=env).stdout == f"plain,{offered}\n"


def test_a_tilde_that_the_shell_left_in_an_option_means_home(project):
    project.write("m.toml", 'steps.s.run = "true"')
    home = project.root / "home"
    project.tipc("run", "m.toml", "--out=~/run", "--junit=~/tests.xml", env={"HOME": str(home)})
    assert sorted(path.name for path in home.iterdir()) == ["run", "tests.xml"]
    assert not (project.root / "~").exists()


def test_repeats_are_numbered_and_a_job_that_cannot_start_took_no_time(project):
    project.write("m.toml", 'steps.a = { run = "true", repeat = 2 }\nsteps.b = { run = "true", cwd = "missing" }')
    said = project.tipc("run", "m.toml", status=1).stderr
    assert "start m:a, repeat 1 of 2\nstart m:a, repeat 2 of 2\n" in said
    assert "failed m:b (0.0 s)" in said
