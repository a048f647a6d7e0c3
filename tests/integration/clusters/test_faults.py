"""What goes wrong with a cluster, on both engines."""

import socket

import psutil
from integration.clusters import engines
from integration.clusters.jobs import await_places, family_of, finish, holders, on
from support import is_alive, wait_until

pytestmark = on("slurm", "ray")


def test_jobs_end_by_themselves_when_tipc_is_killed(project, engine, run):
    project.write("m.toml", 'axes.n = [0, 1, 2]\nsteps.a = { gpus = "0,1", run = "bash family.sh {{ n }}" }')
    tipc = project.start(*run, "--grace", "1")
    wait_until(lambda: len(list(project.root.glob("*.ready"))) == 2)
    pids = [pid for path in project.root.glob("*.ready") for pid in family_of(project, path.stem)]
    pids += [process.pid for process in psutil.Process(tipc.pid).children()]
    tipc.kill()
    wait_until(lambda: not any(map(is_alive, pids)) and not engines.queue_of(engine))
    assert len(list(project.root.glob("*.pids"))) == 2


def test_what_cannot_be_placed_is_refused_before_anything_runs(project, run):
    for gpus, complaint in [("0,1,2", "m:b needs 3 cards"), ("10.0.0.1,10.0.0.2;0,1", "m:b names its own machines")]:
        project.write("m.toml", f'steps.a.run = "touch ran"\nsteps.b = {{ gpus = "{gpus}", run = "true" }}')
        assert complaint in project.tipc(*run, status=2).stderr
    assert not (project.root / "ran").exists() and not (project.root / "run").exists()


def test_options_for_this_machines_cards_are_refused(project, run):
    project.write("m.toml", 'steps.a.run = "true"')
    for option, value in {"--gpus": 0, "--gpu-memory": "1GB", "--card-memory": "8GB", "--accelerator": "npu"}.items():
        assert f"{option} is for this machine's cards" in project.tipc(*run, option, value, status=2).stderr


def test_a_node_that_does_not_see_the_folder_stops_the_run(project, engine, run):
    project.write("m.toml", 'steps.a.run = "touch ran"')
    # The nodes have a folder of this name too, but it is not the same one.
    folder = engines.home() / "unshared" / engine
    assert f"does not see {folder}" in project.tipc(*run, "--out", folder, status=2).stderr
    assert not (project.root / "ran").exists()


def test_an_unreachable_cluster_is_an_error(project, run):
    project.write("m.toml", 'steps.a.run = "true"')
    with socket.socket() as unused:
        unused.bind(("127.0.0.2", 0))
        port = unused.getsockname()[1]
        conf = (engines.home() / "slurm.conf").read_text() + f"SlurmctldPort={port}\nMessageTimeout=1\n"
        env = {"SLURM_CONF": str(project.write("slurm.conf", conf)), "RAY_ADDRESS": f"127.0.0.2:{port}"}
        assert "cannot reach" in project.tipc(*run, env=env, status=2).stderr


def test_the_jobs_of_a_lost_node_run_elsewhere(project, engine, run):
    project.write(
        "m.toml",
        """
        axes.n = [0, 1, 2, 3, 4, 5, 6]
        steps.early = { over = [], gpus = "0,1,2", run = "echo ran >> early" }
        steps.hold = { needs = ["early"], over = ["n"], gpus = "0", run = "bash hold.sh {{ n }}" }
        """,
    )
    with engines.spare_node(engine) as (options, lose):
        tipc = project.start(*run, *options)
        moved = [n for n, (node, _) in enumerate(await_places(project, 7)) if node == engines.SPARE]
        doomed = [project.read(f"{n}.pid") for n in moved]
        assert len(doomed) == 3
        lose()
        wait_until(lambda: not any(map(is_alive, doomed)))
        project.write("release", "")
        finish(tipc, 0)
    jobs = project.finished()
    assert (jobs.pop("m:early")["node"], project.read("early")) == (engines.SPARE, "ran\n")
    assert {job["node"] for job in jobs.values()} == engines.NODES
    assert {(job["status"], job["attempts"]) for job in jobs.values()} == {("passed", 1)}


def test_losing_the_last_node_that_fits_fails_those_jobs_alone(project, engine, run):
    project.write("m.toml", holders(2, gpus="0,1,2") + 'steps.last = { after = ["hold"], gpus = "0", run = "true" }')
    with engines.spare_node(engine) as (options, lose):
        tipc = project.start(*run, *options)
        wait_until(lambda: list(project.root.glob("*.places")))
        lose()
        finish(tipc, 1)
    jobs = project.finished()
    assert jobs.pop("m:last")["status"] == "passed"
    assert [job["reason"][:13] for job in jobs.values()] == ["needs 3 cards"] * 2
