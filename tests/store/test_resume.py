import resource
import signal
import subprocess

import psutil
import pytest
from support import TIPC, is_alive

from tipc.store.journal_reader import read_results

CHAIN = """
    [vars]
    rate = 1
    [axes]
    a = [1, 2]
    [steps.train]
    run = "echo train{{ a }} >> ran; test ! -e bad{{ a }}; : {{ rate if a == 1 else 0 }} {{ job.gpus }} {{ job.dir }}"
    gpus = "0"
    [steps.infer]
    needs = ["train"]
    run = "echo infer{{ a }} >> ran"
"""


def ran(project, *options, status=0):
    project.tipc("run", "m.toml", *options, status=status)
    return project.new_words("ran")


def test_only_what_did_not_pass_runs_again_on_whatever_card(project):
    project.write("m.toml", CHAIN)
    bad = project.switch("bad2")
    assert ran(project, status=1) == ["train1", "infer1", "train2"]
    assert ran(project, "--resume", status=1) == ["train2"]
    bad.rmdir()
    assert ran(project, "--gpus", "5", "--resume") == ["train2", "infer2"]
    assert ran(project, "--resume") == []
    [folder] = project.root.glob(".tipc/runs/*")
    assert read_results(folder).ok


def test_a_changed_command_runs_again_with_what_needs_it_even_a_run_later(project):
    project.write("m.toml", CHAIN)
    ran(project, "--out", "run")
    assert ran(project, "--set", "rate=2", "--step", "train", "--resume", "run") == ["train1"]
    assert ran(project, "--set", "rate=2", "--resume", "run") == ["infer1"]


@pytest.mark.parametrize("change", ['env.A = "1"', 'cwd = "sub"', 'fail_on = "x"'])
def test_another_environment_folder_or_check_runs_it_again(project, change):
    (project.root / "sub").mkdir()
    step = '[steps.s]\nrun = "echo s >> {{ root }}/ran"\n'
    project.write("m.toml", step)
    ran(project, "--out", "run", "--resume")
    project.write("m.toml", step + change)
    assert ran(project, "--out", "run", "--resume") == ["s"]


def test_a_clean_up_runs_again_only_after_what_it_follows_and_a_skip_changes_nothing(project):
    project.write(
        "m.toml",
        """
        steps.fetch = { run = "echo fetch >> ran", skip_if = "true" }
        steps.use = { run = "echo use >> ran", needs = ["fetch"] }
        steps.work.run = "echo work >> ran; test -e fixed"
        steps.tidy = { run = "echo tidy >> ran", after = ["work"] }
        """,
    )
    assert ran(project, status=1) == ["use", "work", "tidy"]
    project.switch("fixed")
    assert ran(project, "--resume") == ["work", "tidy"]
    assert ran(project, "--resume") == []


def test_a_summary_is_out_of_date_even_a_run_later(project):
    project.write("m.toml", CHAIN + '    [steps.sum]\nafter = ["train"]\nrun = "echo sum >> ran"')
    bad = project.switch("bad2")
    ran(project, status=1)
    bad.rmdir()
    assert ran(project, "--resume", "--only", "m:infer:a=2") == ["train2", "infer2"]
    assert ran(project, "--resume") == ["sum"]


def test_files_in_a_jobs_own_folder_are_found_again(project):
    project.write("m.toml", 'steps.s = { run = "echo s >> ran; touch {{ job.dir }}/x", creates = "{{ job.dir }}/x" }')
    ran(project)
    assert ran(project, "--resume") == []


def test_the_report_follows_the_plan_and_forgets_no_pass(project):
    project.write("m.toml", CHAIN)
    ran(project, "--out", "run")
    assert ran(project, "--resume", "run", "--set", "a=3") == ["train3", "infer3"]
    assert len(read_results("run").jobs) == 2
    assert ran(project, "--resume", "run", "--set", "a=1", "--set", "a=2") == []
    assert [job.params["a"] for job in read_results("run").jobs] == [1, 1, 2, 2]


def test_a_job_whose_files_are_gone_runs_again(project):
    project.write("m.toml", 'steps.s = { run = "echo s >> ran; touch made", creates = "made" }')
    ran(project)
    assert ran(project, "--resume") == []
    (project.root / "made").unlink()
    assert ran(project, "--resume") == ["s"]


def test_a_failure_that_left_the_matrix_no_longer_counts(project):
    project.write("m.toml", CHAIN)
    project.switch("bad2")
    ran(project, "--out", "run", status=1)
    ran(project, "--resume", "run", "--where", "a == 1")
    assert not read_results("run").ok
    project.write("m.toml", CHAIN.replace("[1, 2]", "[1]"))
    ran(project, "--resume", "run")
    assert read_results("run").ok


@pytest.mark.parametrize("lost_bytes", [1, 20])
def test_a_torn_last_line_costs_that_job_at_most(project, lost_bytes):
    project.write("m.toml", CHAIN)
    ran(project, "--out", "run")
    lines = project.read("run/results.jsonl").splitlines(keepends=True)
    project.write("run/results.jsonl", "".join(lines[:-1])[:-lost_bytes].encode())
    assert ran(project, "--resume", "run") == (["infer2"] if lost_bytes > 1 else [])
    assert list(project.statuses().values()) == ["passed"] * 4


HANGING = """
    steps.done.run = "echo done >> ran"
    steps.hung.run = '''
        echo hung >> ran
        if [ -e pid ]; then ! grep -s '^State:.[^Z]' /proc/$(cat pid)/status; exit; fi
        setsid bash -c 'echo $$ > pid; exec sleep 600' >/dev/null 2>&1
    '''
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_job_never_meets_its_earlier_copy(project, number):
    project.write("m.toml", HANGING)
    process = project.start("run", "m.toml", "--out", "run")
    pid = project.wait_for_line("pid")
    if number == signal.SIGKILL:  # of the supervisor too, so that the job is left running
        process.send_signal(signal.SIGSTOP)
        [supervisor] = psutil.Process(process.pid).children()
        supervisor.kill()
    process.send_signal(number)
    process.communicate(timeout=60)
    assert is_alive(pid) == (number == signal.SIGKILL)
    assert not read_results("run").ok
    assert ran(project, "--resume", "run").count("hung") == 2  # with the one that was cut off
    assert not is_alive(pid)


def test_a_job_that_was_cut_off_stays_unfinished_while_others_are_resumed(project):
    project.write("m.toml", HANGING)
    process = project.start("run", "m.toml", "--out", "run", "--step", "hung")
    project.wait_for_line("pid")
    process.kill()
    process.communicate(timeout=60)
    ran(project, "--resume", "run", "--step", "done")
    assert read_results("run").unfinished == 1


def test_a_folder_takes_one_run_at_a_time_and_is_never_overwritten(project):
    project.write("m.toml", HANGING)
    process = project.start("run", "m.toml", "--out", "run")
    pid = project.wait_for_line("pid")
    for options in (["--out", "run"], ["--resume", "run"]):
        assert "another tipc is running in run" in project.tipc("run", "m.toml", *options, status=2).stderr
    assert is_alive(pid)
    process.terminate()
    process.communicate(timeout=60)
    assert "add --resume" in project.tipc("run", "m.toml", "--out", "run", status=2).stderr


@pytest.mark.parametrize("printed", [0, 50_000])
def test_a_write_that_fails_stops_the_run_and_leaves_the_journal_whole(project, printed):
    """A limit on file size makes writes fail half-way, as a full disk does, and needs no root."""
    project.write(
        "m.toml",
        f"""
        axes.a = {list(range(40))}
        steps.hung = {{ over = [], run = "test -e pid || {{ echo $$ > pid; sleep 600; }}" }}
        steps.s.run = "until [ -s pid ]; do sleep 0.01; done; head -c {{{{ {printed} * (a == 5) }}}} /dev/zero"
        """,
    )
    done = subprocess.run(
        [*TIPC, "run", "m.toml", "--out", "run", "-j", "2"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert done.returncode == 1
    assert f"cannot write {'run/results.jsonl' if not printed else project.root / 'run/logs'}" in done.stderr
    assert not is_alive(project.read("pid"))
    assert 5 <= len(project.finished()) < 40
    project.tipc("run", "m.toml", "--resume", "run")
    assert len(read_results("run").jobs) == 41
