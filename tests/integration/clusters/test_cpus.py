"""`cpus` on clusters. Each of the two nodes has four processors, or three on Ray."""

from integration.clusters import engines
from integration.clusters.jobs import await_places, finish, log_of, on

everywhere = on("slurm", "allocation", "ray")


@everywhere
def test_the_engine_reserves_a_jobs_cpus(project, engine, run):
    project.write("m.toml", 'axes.n = [0, 1]\nsteps.hold = { cpus = 3, run = "bash hold.sh {{ n }}" }')
    tipc = project.start(*run)
    assert {place[0] for place in await_places(project, 2)} == {"one", "two"}
    if engine == "ray":
        assert engines.ask_ray("print(ray.available_resources().get('CPU', 0))") == "0"
    project.write("release", "")
    finish(tipc, 0)


@everywhere
def test_cpus_set_the_threads_and_replace_the_runs_default(project, engine, run):
    show = "echo ${OMP_NUM_THREADS:-unset} ${SLURM_CPUS_PER_TASK:-}"
    project.write("m.toml", f'steps.own = {{ cpus = 3, run = "{show}" }}\nsteps.plain.run = "{show}"')
    project.tipc(*run, f"--executor-option={'--num-cpus' if engine == 'ray' else '--cpus-per-task'}=2")
    seen = [log_of(project, job_id).split() for job_id in ("m:own", "m:plain")]
    assert seen == ([["3"], ["unset"]] if engine == "ray" else [["3", "3"], ["unset", "2"]])


@everywhere
def test_more_cpus_than_a_node_has_are_refused(project, run):
    project.write("m.toml", 'steps.first.run = "touch ran"\nsteps.big = { cpus = 5, run = "true" }')
    assert "m:big needs" in project.tipc(*run, status=2).stderr
    assert not (project.root / "ran").exists()


@everywhere
def test_services_with_cpus_leave_room_for_their_clients(project, run):
    matrix = """
    axes.n = [0, 1, 2]
    steps.server = { over = ["n"], cpus = 3, run = "touch up{{ n }}; sleep 600", ready = "rm up{{ n }}" }
    steps.client = { needs = ["server"], cpus = 2, run = "true" }
    """
    project.write("m.toml", matrix)
    project.tipc(*run)
    assert list(project.statuses().values()) == ["passed"] * 6


@everywhere
def test_services_whose_cpus_leave_no_room_are_refused(project, run):
    matrix = """
    steps.a = { cpus = 3, run = "sleep 600", ready = "true" }
    steps.b = { cpus = 3, run = "sleep 600", ready = "true" }
    steps.client = { needs = ["a", "b"], cpus = 2, run = "true" }
    """
    project.write("m.toml", matrix)
    assert "cannot be sure to have" in project.tipc(*run, status=2).stderr
