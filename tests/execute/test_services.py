"""Services with real processes. A server here writes a file that says it is up, and removes it as it ends."""

import signal
import socket
from dataclasses import replace

import pytest
from support import is_alive, outcomes, run_steps

import tipc
from tipc import Matrix, Step
from tipc.store.journal_reader import read_results

SERVER = Step(
    "trap 'rm up{{ job.port }}' EXIT; echo $$ >> starts; echo {{ model }} > up{{ job.port }}; sleep 600 & wait",
    ready="test -s up{{ job.port }}",
    over=["model"],
    timeout=60,
)
CLIENT = Step(
    "echo {{ model }}{{ n }} >> ran; grep {{ model }} up{{ needs.server.port }}; test ! -e bad{{ n }}",
    needs=["server"],
    over=["n"],
)
AXES = {"model": ["a", "b"], "n": [1, 2, 3]}
ONE = {"model": ["a"], "n": [1, 2, 3]}


def serve(axes=AXES, server=None, client=None, more=None, **options):
    steps = {"server": replace(SERVER, **server or {}), "client": replace(CLIENT, **client or {}), **(more or {})}
    return run_steps(steps, axes, **options)


@pytest.mark.parametrize("options", [{}, {"jobs": 8}, {"gpus": "0,1"}, {"gpus": "0,1,2"}])
def test_each_server_starts_once_serves_its_own_clients_and_is_ended(project, options):
    cards = {"gpus": 0} if "gpus" in options else {}
    results = serve(server=cards, client=cards, **options)
    assert (results.ok, results.counts) == (True, {"passed": 8})
    pids = project.new_words("starts")
    assert len(pids) == 2
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize(
    ("server", "status", "reason"),
    [
        ({"ready": "echo refused; false", "timeout": 1}, "timeout", "not ready after 1 s; `ready` said: refused"),
        ({"run": ": {{ job.port }}"}, "failed", "exit status 0, before it was ready"),
        ({"run": "exit 3 # {{ job.port }}"}, "failed", "exit status 3, before it was ready"),
    ],
)
def test_clients_of_a_server_that_never_gets_ready_are_blocked(project, server, status, reason):
    service, *clients = serve(ONE, server, jobs=2).jobs
    assert (service.status, service.reason) == (status, reason)
    assert {(job.status, job.reason) for job in clients} == {("blocked", "needs m:server:model=a, which failed")}


def test_a_server_that_dies_fails_and_blocks_the_clients_that_are_left(project):
    kill = "pid=$(cat starts); kill $pid; while kill -0 $pid; do sleep 0.02; done; sleep 0.2"
    results = serve(ONE, {"retries": 2}, {"run": kill})
    assert list(outcomes(results).values()) == ["failed", "passed", "blocked", "blocked"]
    assert results.jobs[0].reason.endswith("before its clients had ended")


def test_a_server_is_retried_until_it_is_ready_and_its_output_is_checked(project):
    flaky = {"run": "test -e tried || { touch tried; exit 1; }; " + SERVER.run, "retries": 1}
    assert serve(ONE, flaky).jobs[0].flaky
    noisy = {"run": "echo Error; " + SERVER.run, "fail_on": "Error"}
    assert [job.id for job in serve(ONE, noisy).failed] == ["m:server:model=a"]


def test_a_server_does_not_start_for_clients_that_cannot_run(project):
    results = serve(ONE, client={"needs": ["server", "data"]}, more={"data": Step("false", over=[])})
    assert (outcomes(results)["server:model=a"], project.new_words("starts")) == ("skipped", [])


def test_selectors_and_shards_bring_the_server_along(project):
    assert outcomes(serve(only="m:client:model=b:n=2")) == {"server:model=b": "passed", "client:model=b:n=2": "passed"}
    assert list(outcomes(serve(steps="server")).values()) == ["passed"] * 2
    assert [job.params["model"] for job in serve(shard=(2, 2)).jobs] == ["b"] * 4


def test_resuming_starts_a_server_only_for_the_clients_that_are_left(project):
    bad = project.switch("bad2")
    serve(ONE, out="run")
    project.new_words("ran"), project.new_words("starts"), bad.rmdir()
    assert serve(ONE, resume="run").ok
    assert (project.new_words("ran"), len(project.new_words("starts")), read_results("run").ok) == (["a2"], 1, True)
    assert serve(ONE, resume="run").ok
    assert project.new_words("ran") + project.new_words("starts") == []
    changed = {"env": {"FLAG": 1}}
    serve(ONE, changed, resume="run", only="m:client:model=a:n=1")
    assert read_results("run").unfinished == 2
    serve(ONE, changed, resume="run")
    assert (project.new_words("ran"), read_results("run").ok) == (["a1", "a2", "a3"], True)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_goes_on_with_a_new_server(project, number):
    project.write(
        "m.toml",
        """
        axes.n = [1, 2]
        [steps.server]
        over = []
        run = "echo $$ >> pid; touch up{{ job.port }}; sleep 600"
        ready = "test -e up{{ job.port }}"
        [steps.client]
        needs = ["server"]
        over = ["n"]
        run = "echo {{ n }} >> ran; test {{ n }} = 1 -o -e hung || { echo > hung; sleep 600; }"
        """,
    )
    process = project.start("run", "m.toml", "--out", "run")
    project.wait_for_line("hung")
    process.send_signal(number)
    process.communicate(timeout=60)
    [pid] = project.new_words("pid")
    project.tipc("run", "m.toml", "--resume")
    assert (project.new_words("ran"), is_alive(pid), read_results("run").ok) == (["1", "2", "2"], False, True)


@pytest.mark.parametrize(
    ("server", "client", "options", "message"),
    [
        ({"gpus": 0}, {"gpus": 0}, {"gpus": "0"}, "need 2 cards at once, but the pool has 1"),
        ({"gpus": 0}, {"gpus": 0}, {}, "both hold the card 0"),
        ({"lock": "x"}, {"lock": "x"}, {}, "both hold the lock x"),
        ({}, {"after": ["server"]}, {}, "would wait for each other"),
        ({"skip_if": "true"}, {}, {}, "a service cannot be skipped"),
        ({"ready": None}, {}, {}, "only a service has a port"),
        ({"run": "sleep 1", "ready": "true"}, {}, {}, "never uses"),
        ({}, {"run": "{{ needs.sever.port }}"}, {}, "did you mean 'server'"),
        ({}, {"needs": None, "over": ["model", "n"]}, {}, "add 'server' to its `needs`"),
    ],
)
def test_what_could_never_work_is_refused_before_anything_runs(project, server, client, options, message):
    with pytest.raises(tipc.TipcError, match=message):
        serve(server=server, client=client, **options)
    assert not list(project.root.iterdir())


def test_an_idle_server_makes_room_for_what_its_later_client_needs(project):
    more = {
        "wide": Step("true", gpus="0,1", over=[], after=["client"]),
        "late": Step("test -e up{{ needs.server.port }}", needs=["server", "wide"]),
    }
    results = serve(ONE, {"gpus": 0}, more=more, gpus="0,1", out="run")
    assert (results.ok, results.counts, len(project.new_words("starts"))) == (True, {"passed": 6}, 2)
    assert read_results("run").ok


def test_a_service_may_need_another_in_a_serial_file(project):
    steps = {
        "build": Step("echo built > {{ job.dir }}/x"),
        "data-base": Step("echo > db{{ job.port }}; sleep 600", ready="test -e db{{ job.port }}", needs=["build"]),
        "items": Step("cp db{{ needs['data-base'].port }} app; sleep 600", ready="test -e app", needs=["data-base"]),
        "client": Step("cat x; echo {{ needs.items.host }}", needs=["items"], cwd="{{ needs.build.dir }}"),
    }
    results = tipc.run(Matrix(serial=True, steps=steps))
    assert (results.ok, results.jobs[-1].tail) == (True, "built\n127.0.0.1")


def test_an_older_server_on_its_port_is_not_the_service(project):
    with socket.create_server(("127.0.0.1", 0)) as older:
        probe = f"echo > /dev/tcp/127.0.0.1/{older.getsockname()[1]}"
        steps = {
            "crashes": Step("sleep 1; false", ready=probe),
            "stays": Step("sleep 600", ready=probe),
            "client": Step("touch ran", needs=["crashes"]),
            "other": Step("touch ran", needs=["stays"]),
        }
        results = run_steps(steps, jobs=2)
    assert outcomes(results) == {"crashes": "failed", "stays": "failed", "client": "blocked", "other": "blocked"}
    assert all("an older server answers" in job.reason for job in results.failed)
    assert not (project.root / "ran").exists()


def test_a_service_may_empty_the_log_in_which_ready_looks(project):
    project.write("server.log", "listening")
    server = Step("exec > server.log; sleep 1; touch up; echo listening; sleep 600", ready="grep listening server.log")
    assert run_steps({"server": server, "client": Step("test -e up", needs=["server"])}).ok


def test_an_older_server_that_is_slow_to_answer_is_not_the_service_either(project):
    with socket.create_server(("127.0.0.1", 0)) as older:
        probe = f"if mkdir asked; then sleep 11; fi; echo > /dev/tcp/127.0.0.1/{older.getsockname()[1]}"
        results = run_steps({"server": Step("sleep 3", ready=probe), "client": Step("true", needs=["server"])})
    assert outcomes(results) == {"server": "failed", "client": "blocked"}
    assert "an older server answers" in results.jobs[0].reason


def test_ready_may_wait_for_the_service_only_on_the_services_own_port(project):
    waits = {"ready": "until test -e up{{ job.port }}; do sleep 0.05; done", "timeout": 6}
    assert serve(ONE, waits).ok
    env = {"PORT": "{{ job.port }}"}
    assert serve(ONE, {"ready": "until test -e up$PORT; do sleep 0.05; done", "timeout": 6, "env": env}).ok
    project.new_words("starts")
    service = serve(ONE, {"ready": "until test -e up; do sleep 0.05; done", "timeout": 1, "env": env}).jobs[0]
    assert (service.status, project.new_words("starts")) == ("timeout", [])
    assert "must ask once and exit" in service.reason


def test_two_services_that_ready_cannot_tell_apart_do_not_both_pass(project):
    server = Step("touch {{ n }}; until [ -e 1 -a -e 2 ]; do sleep 0.05; done; touch up; sleep 600", ready="test -e up")
    results = run_steps({"server": server, "client": Step("sleep 2", needs=["server"])}, {"n": [1, 2]}, jobs=2)
    assert ["cannot tell it from m:server" in job.reason for job in results.failed] == [True]


def test_a_services_log_holds_only_its_own_output(project):
    server = Step("printf 'half a line'; sleep 0.3; touch up; sleep 600", ready="echo not yet; test -e up")
    results = run_steps({"server": server, "client": Step("true", needs=["server"])}, out="run")
    assert project.read(f"run/{results.jobs[0].log}") == results.jobs[0].tail == "half a line"
