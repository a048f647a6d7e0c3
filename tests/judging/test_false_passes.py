"""A job that did not meet its checks must never be reported as passed."""

import json
import os
import resource
import signal
import subprocess

import pytest
from support import TIPC, outcomes, run_steps

import tipc
from tipc import Matrix, Step
from tipc.judging.numbers import located_values
from tipc.masking import is_secret_name


@pytest.mark.parametrize(
    ("pattern", "line", "values"),
    [
        (r"acc=([\d.]+)", "acc=9.5e-05", ["9.5e-05"]),
        (r"acc=([\d.]+)", "acc=1E+3.", ["1E+3"]),
        (r"acc=(\d+)", "acc=95.5%", ["95.5"]),
        (r"acc=([\d.]+)", "acc=-0.5", ["-0.5"]),
        (r"acc=-?([\d.]+)", "acc=-0.5", ["-0.5"]),
        (r"acc.*?([\d.]+)", "acc is \u22120.5", ["\u22120.5"]),
        (r"acc.*([\d.]+)", "acc 0.25", ["0.25"]),
        (r"acc=(0\.\d+)", "acc=0 acc=1.0", ["0", "1.0"]),
        (r"acc=([\d.]+),", "acc=1e-9, step=3", ["1e-9"]),
        (r"ips=([\d.]+)", "ips=1,234.5", ["1,234.5"]),
        (r"ips=(\d+)", "ips=1_000", ["1_000"]),
        (r"loss=([\d.]+)", "loss=0,9", ["0,9"]),
        (r"([\d.]+) img/s", "1.2e3 img/s", ["1.2e3 img/s"]),
        (r"(?P<n>[\d.]+) ms", "nan ms", ["nan ms"]),
        (r"loss=([\d.]+)", "loss=0.4 loss=NaN", ["0.4", "NaN"]),
        (r"loss: (\d+\.\d{4})", "loss: -inf", ["-inf"]),
        (r"loss\D*([\d.]+)", "loss=nan lr=0.1", ["nan"]),
        (r"loss=tensor\(([\d.]+)", "loss=tensor(Infinity)", ["Infinity"]),
        (r"val=([\d.]+)|test=([\d.]+)", "test=nan", ["nan"]),
        (r"loss: ([\d.]+)", "loss:    nan", ["nan"]),
        (r"acc=([\d.]+)", "acc=100.00 acc=  9.50", ["100.00", "9.50"]),
        (r"loss=[\d.]+ acc=([\d.]+)", "loss=nan acc=0.1", ["0.1"]),
        (r"loss=\d+\.\d+ acc=([\d.]+)", "loss=-inf acc=nan", ["nan"]),
        (r"lr=[\d.]+ gain=[\d.]+ acc=([\d.]+)", "lr=1e-05 gain=-2 acc=-1e-3", ["-1e-3"]),
        (r"time=([\d.]+)", "time=0:01:30.5 time=1m30s", ["0:01:30.5", "1m30s"]),
        (r"([\d.]+)s$", "real 1m3.5s", ["1m3.5s"]),
        # These were read rightly, and must stay so.
        (r"([\d.]+)s$", "real 0m3.5s", ["3.5s"]),
        (r"real (\d+)m", "real 12m3.5s", ["12"]),
        (r"Epoch (\d+)", "Epoch 3:100%|", ["3"]),
        (r"loss.*acc=([\d.]+)", "loss=nan acc=0.9", ["0.9"]),
        (r"inf time=([\d.]+)", "inf time=3ms", ["3ms"]),
        (r"loss=([\d.]+)", "loss=information", [""]),
        (r"^(\d+),", "1,234", ["1"]),
        (r"^\d+,(\d+)$", "1,234", ["234"]),
        (r"acc=([\d.]+)", "acc=0.5,0.7", ["0.5"]),
        (r"epoch-(\d+)", "epoch-5", ["5"]),
        (r"(\d+\.\d+)", "0.5 after 3 tries, exit -1", ["0.5"]),
        (r"acc[(=]([\d.]+)", "acc(0.5)", ["0.5"]),
        (r"done\.*(\d\.\d)", "done...0.5", ["0.5"]),
    ],
)
def test_a_pattern_gives_the_whole_number_that_it_points_at(pattern, line, values):
    assert list(located_values(pattern, line).values()) == values


@pytest.mark.parametrize("last", ["nan", "inf", "-inf", "0,5"])
@pytest.mark.parametrize("bound", [{"min": 0}, {"max": 9}])
def test_a_last_value_that_is_no_finite_number_meets_no_bound(project, last, bound):
    metrics = {"loss": {"pattern": r"loss=([\d.]+)", **bound}}
    [job] = run_steps({"s": Step(f"echo loss=0.4; echo loss={last}", metrics=metrics)}).jobs
    assert (job.status, job.metrics) == ("failed", {"loss": None})


def test_a_metric_with_no_bound_that_never_matched_gets_a_warning(project):
    project.write("m.toml", 'steps.s = { run = "echo los=1", metrics.loss.pattern = "loss=(.)" }')
    assert "warning: in 1 job of s, loss was not found" in project.tipc("run", "m.toml").stdout


@pytest.mark.parametrize("second", ["model", "./sub/../model", "link", "."])
def test_no_job_passes_on_a_file_that_another_wrote_meanwhile(project, second):
    (project.root / "link").symlink_to("model")
    steps = {"writer": Step("sleep 0.1; date > model", creates="model"), "idle": Step("sleep 0.3", creates=second)}
    (project.root / "sub").mkdir()
    assert outcomes(run_steps(steps, jobs=2)) == {"writer": "passed", "idle": "failed"}


def test_jobs_that_write_into_one_made_folder_still_run_together(project):
    meet = "touch out/{{ n }}; until [ -e out/1 -a -e out/2 ]; do sleep 0.01; done"
    steps = {"make": Step("mkdir out", creates="out", over=[])}
    steps["fill"] = Step(meet, needs=["make"], over=["n"], creates="out/{{ n }}", timeout=30)
    assert run_steps(steps, {"n": [1, 2]}, jobs=2).ok


def test_run_warns_of_a_shared_output(project):
    project.write("m.toml", 'axes.n = [1, 2]\nsteps.s = { run = "date > model", creates = "model" }')
    assert "m.toml:2: warning: m:s:n=1 and m:s:n=2 both create model" in project.tipc("run", "m.toml").stderr


def test_home_is_expanded_in_every_path_key_and_in_env_but_not_in_a_value(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.write("{{ home/.keep", "").parent))
    paths = {"cwd": "~", "creates": ["~/w"], "log": "~/log", "show": {"by": "n", "default": "~/w"}}
    step = Step('echo "$A $B {{ p | string }}" | tee w', env={"A": "~/a:~/b", "B": "{{ p | string }}"}, **paths)
    assert tipc.run(Matrix(vars={"p": "~/p"}, axes={"n": [1]}, status_log="~/status", steps={"s": step})).ok
    home = project.root / "{{ home"
    assert (home / "log").read_text() == f"{home}/a:{home}/b ~/p ~/p\n"
    assert (home / "status").exists()


@pytest.mark.parametrize(
    "step",
    [
        Step("true", cwd="typo", log="train.log", retries=1),
        Step("echo > typo/out", log="typo/train.log", retries=1, when="n == 1"),
        Step("sleep 0.{{ n }}", log="typo/{{ n }}.log", creates="typo"),
    ],
)
def test_what_tipc_writes_helps_no_job_to_pass(project, step):
    results = tipc.run(Matrix(axes={"n": [1, 3]}, status_log="typo/status" * bool(step.cwd), steps={"s": step}))
    assert results.counts.keys() == {"failed"}


def test_logs_that_appear_in_a_jobs_output_folder_are_not_its_work(project):
    steps = {"idle": Step("sleep 0.3", creates="out"), "talker": Step("echo words", log="out/talk.log")}
    assert outcomes(run_steps(steps, jobs=2, out="out/run")) == {"idle": "failed", "talker": "passed"}


def test_a_job_that_removes_its_log_cannot_pass_its_checks(project):
    [job] = run_steps({"s": Step("echo Error; rm -r run", fail_on="Error")}, out="run").jobs
    assert "its log cannot be read" in job.reason


SLOW = """
    steps.train = { run = "for n in $(seq %d); do echo %s; done; echo > printed", fail_on = '%s' }
    steps.hang = { run = "sleep 600", timeout = %d }
"""


def test_a_pattern_that_takes_for_ever_fails_its_job_and_holds_up_no_other(project):
    project.write("m.toml", SLOW % (1, "a" * 5000 + "!", r"^(a|a?)+\1$", 1))
    project.tipc("run", "m.toml", "-j", "2", "--out", "run", status=1)
    assert list(project.statuses().items()) == [("m:hang", "timeout"), ("m:train", "failed")]
    assert "simplify it" in project.finished()["m:train"]["reason"]


def test_a_signal_ends_a_run_whose_checks_are_slow(project):
    # Each line takes milliseconds, far from the limit for one, and all of them take minutes.
    project.write("m.toml", SLOW % (20_000, "a" * 300 + "!", r"^(a*)(a*)\2\1$", 600))
    process = project.start("run", "m.toml", "-j", "2", "--out", "run")
    project.wait_for_line("printed")
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=30)
    assert set(project.statuses().values()) == {"cancelled"}


def test_secrets_are_masked_in_the_journal_and_in_every_report(project):
    secrets = {"HF_TOKEN": "hf_" + "x" * 900, "DB_PASSWORD": "it's hunter22", "SSH_KEY": "line-one\nline-two"}
    secrets["INDEX"] = "https://me:p4ssword@example.org"
    project.write(
        "m.toml",
        """
        status_log = "status.log"
        vars.word = { env = "DB_PASSWORD" }
        steps.dump.run = "echo $HF_TOKEN $INDEX $MAX_TOKENS; echo \\"$SSH_KEY\\"; : {{ word }}; exit 1"
        steps.match = { run = "echo Error $HF_TOKEN", fail_on = "Error" }
        """,
    )
    texts = [
        project.tipc("run", "m.toml", "-q", "--out", "run", env={**secrets, "MAX_TOKENS": "1000000"}, status=1).stdout
    ]
    assert "hunter22" not in project.read("status.log")
    texts += [project.read("run/results.jsonl"), project.tipc("report", "--format", "html").stdout]
    for text in texts:
        assert [word for word in ("xxxx", "hunter22", "line-two", "p4ssword") if word in text] == []
        assert "1000000" in text


def test_names_that_say_secret():
    assert all(map(is_secret_name, ["GITHUB_TOKEN", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "db_pass"]))
    assert is_secret_name("SSHPASS")
    assert not any(map(is_secret_name, ["TOKENIZERS_PARALLELISM", "HF_TOKEN_PATH", "PWD", "KEYBOARD", "SSH_AUTH_SOCK"]))


@pytest.mark.parametrize("printed", [0, 50_000])
def test_a_clean_up_runs_when_nothing_more_can_be_written(project, printed):
    project.write(
        "m.toml",
        f"""
        axes.a = {list(range(40))}
        steps.s.run = "head -c {printed} /dev/zero"
        steps.clean = {{ after = ["s"], always = true, run = "echo cleaning; touch cleaned" }}
        """,
    )
    done = subprocess.run(
        [*TIPC, "run", "m.toml", "--out", "run"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert (done.returncode, os.path.exists("cleaned")) == (1, True)
    assert not json.loads(project.tipc("report", "--format", "json").stdout)["ok"]


def test_a_clean_up_runs_in_every_shard_and_a_run_of_skips_says_so(project):
    steps = {"s": Step("true"), "clean": Step("true", after=["s"], always=True)}
    assert all("clean" in outcomes(run_steps(steps, {"n": range(3)}, shard=(k, 3))) for k in (1, 2, 3))
    project.write("m.toml", 'steps.s = { run = "false", skip_if = "true" }')
    assert project.tipc("run", "m.toml").stdout.endswith("; 0 ran\n")
