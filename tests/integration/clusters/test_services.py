"""Services on every executor. The cluster has two nodes of two cards, with room for four jobs each, or three on Ray."""

import signal
import socket
import sys

import pytest
from integration.clusters import engines
from integration.clusters.jobs import log_of, on
from support import is_alive

everywhere, on_clusters = on("local", "slurm", "allocation", "ray"), on("slurm", "ray")

# On a node it listens on that node's address alone, so a client that is given another cannot reach it.
SERVER = """
import os, socket, sys
name = socket.gethostname()
with socket.create_server(("127.0.0.1" if name == "login" else name, int(sys.argv[1]))) as server:
    print(os.getpid(), file=open("starts", "a"), flush=True)
    print(file=open(f"{name}{sys.argv[1]}.up", "w"), flush=True)
    while True:
        with server.accept()[0] as connection:
            connection.sendall(f"{name} {sys.argv[2]}\\n".encode())
"""
SERVE = f"""
run = "exec {sys.executable} -S server.py {{{{ job.port }}}} {{{{ model }}}}"
ready = "rm $(hostname){{{{ job.port }}}}.up"
"""
ASK = "cat < /dev/tcp/{{ needs.server.host }}/{{ needs.server.port }}"


@pytest.fixture(autouse=True)
def server_program(project):
    project.write("server.py", SERVER)


def matrix(models=1, clients=2, server="", client="", then="true"):
    return f"""
    axes = {{ model = {list(range(models))}, n = {list(range(clients))} }}
    [steps.server]
    over = ["model"]
    {SERVE}
    {server}
    [steps.client]
    needs = ["server"]
    over = ["n"]
    run = "{ASK} | grep ' {{{{ model }}}}$'; echo {{{{ model }}}}/{{{{ n }}}} >> ran; {then}"
    {client}
    """


@everywhere
def test_a_client_reaches_servers_on_both_nodes(project, engine, run):
    project.write(
        "m.toml",
        f"""
        vars.model = "wide"
        [steps.server]
        gpus = "0,1"
        {SERVE}
        [steps.other]
        extends = "server"
        [steps.client]
        needs = ["server", "other"]
        run = "{ASK}; {ASK.replace("server", "other")}"
        """,
    )
    project.tipc(*run, "-j", "1")
    nodes = [project.finished()[name]["node"] for name in ("m:server", "m:other")]
    assert set(nodes) == ({socket.gethostname()} if engine == "local" else engines.NODES)
    assert log_of(project, "m:client").split() == [nodes[0], "wide", nodes[1], "wide"]
    assert not any(map(is_alive, project.new_words("starts")))


@on_clusters
def test_selecting_and_resuming_bring_the_server_along(project, run):
    project.write("m.toml", matrix(models=2, then="test ! -e bad{{ model }}{{ n }}"))
    project.tipc(*run, "--only", "m:client:model=1:n=0", "--out", "one")
    assert project.statuses("one") == {"m:server:model=1": "passed", "m:client:model=1:n=0": "passed"}
    project.tipc(*run, "--shard", "2/2", "--out", "half")
    assert list(project.statuses("half").values()) == ["passed"] * 3
    bad = project.switch("bad01")
    project.tipc(*run, status=1)
    project.new_words("ran"), project.new_words("starts"), bad.rmdir()
    project.tipc(*run, "--resume")
    assert (project.new_words("ran"), len(project.new_words("starts"))) == (["0/1"], 1)


@on_clusters
def test_resuming_after_kill_9_starts_a_new_server(project, run):
    project.write("m.toml", matrix(then="test {{ n }} = 0 -o -e hung || { echo > hung; sleep 600; }"))
    tipc = project.start(*run, "-j", "1")
    project.wait_for_line("hung")
    tipc.send_signal(signal.SIGKILL)
    tipc.wait()
    project.tipc(*run, "--resume")
    starts = project.new_words("starts")
    assert (project.new_words("ran"), list(map(is_alive, starts))) == (["0/0", "0/1", "0/1"], [False] * 2)


@on_clusters
def test_clients_of_a_server_that_never_gets_ready_are_blocked(project, run):
    project.write(
        "m.toml",
        """
        steps.deaf = { run = "sleep 600", ready = "echo refused; mkdir tried 2>&- || sleep 600; false", timeout = 3 }
        steps.brief = { run = "true", ready = "false" }
        steps.a = { needs = ["deaf"], run = "true" }
        steps.b = { needs = ["brief"], run = "true" }
        """,
    )
    project.tipc(*run, status=1)
    assert {job["step"]: (job["status"], job["reason"]) for job in project.finished().values()} == {
        "deaf": ("timeout", "not ready after 3 s; `ready` said: refused"),
        "brief": ("failed", "exit status 0, before it was ready"),
        "a": ("blocked", "needs m:deaf, which failed"),
        "b": ("blocked", "needs m:brief, which failed"),
    }


@on_clusters
@pytest.mark.parametrize("clients", [1, 3], ids=["during its last client", "with clients left"])
def test_a_server_that_dies_has_failed(project, run, clients):
    kill = "pid=$(cat starts); kill $pid; while kill -0 $pid; do sleep 0.01; done; sleep 0.2"
    # The helper that it leaves behind keeps its end from being known at once.
    text = matrix(clients=clients, then=kill).replace('"exec ', "\"(trap '' TERM; sleep 600) & exec ")
    project.write("m.toml", text)
    project.tipc(*run, "-j", "1", "--grace", "3", status=1)
    service, *others = sorted(project.finished().values(), key=lambda job: job["position"])
    assert (service["status"], service["exit_code"]) == ("failed", 143)
    assert service["reason"].endswith("before its clients had ended")
    assert [job["status"] for job in others] == ["passed", "blocked", "blocked"][:clients]


@on_clusters
@pytest.mark.parametrize(
    ("models", "server", "client"),
    [(5, 'gpus = "0"', 'gpus = "0,1"'), (5, 'gpus = "0,1"', 'gpus = "0"'), (10, "", "")],
    ids=["wide clients", "wide servers", "processors"],
)
def test_more_servers_than_there_is_room_for(project, run, models, server, client):
    project.write("m.toml", matrix(models, 1, server, client))
    project.tipc(*run, timeout=300)
    assert list(project.statuses().values()) == ["passed"] * 2 * models


@on("slurm")
@pytest.mark.parametrize("option", ["--exclusive", "--mem=600"])
def test_more_servers_than_nodes_where_a_job_fills_one(project, run, option):
    project.write("m.toml", matrix(models=3, clients=1))
    project.tipc(*run, f"--executor-option={option}")
    assert list(project.statuses().values()) == ["passed"] * 6


@on("slurm", "allocation", "ray")
def test_a_cluster_too_small_for_a_client_and_its_services_is_refused(project, engine, run):
    whole_node = "--executor-option=" + ("--num-cpus=3" if engine == "ray" else "--cpus-per-task=4")
    for cards, options in [('gpus = "0,1"', []), ("", [whole_node])]:
        text = matrix(server=cards, client=cards).replace('["server"]', '["server", "other"]')
        project.write("m.toml", text + '[steps.other]\nextends = "server"')
        assert "nodes cannot be sure to have" in project.tipc(*run, *options, status=2).stderr
    assert not (project.root / "run").exists()
