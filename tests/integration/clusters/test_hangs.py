"""The stacks of a hung job come back from its node."""

from integration.clusters.jobs import log_of

WORKER = """
    import os, signal, sys, threading
    def in_barrier():
        threading.Event().wait()
    def in_loader():
        threading.Event().wait()
    if "--saves" in sys.argv:
        signal.signal(signal.SIGTERM, lambda *_: open("checkpoint", "w") and sys.exit())
    print("step 2 done")
    in_loader() if os.environ["RANK"] == "2" else in_barrier()
"""


def test_the_odd_rank_comes_first_and_the_end_is_polite(project, run):
    project.write("worker.py", WORKER)
    project.write(
        "m.toml", 'steps.a = { silence = 4, run = "for r in 0 1 2; do RANK=$r python3 worker.py --saves & done; wait" }'
    )
    assert "step 2 done" in project.tipc(*run, "-q", status=1).stdout
    job = project.finished()["m:a"]
    assert (job["status"], job["reason"]) == ("timeout", "no output for 4 s")
    assert [stack["processes"] for stack in job["stacks"]] == [["rank 2"], ["rank 0", "rank 1"]]
    assert "in in_loader" in log_of(project, "m:a") and (project.root / "checkpoint").exists()


def test_a_job_with_a_search_path_of_its_own_gets_what_the_node_allows(project, engine, run):
    project.write("worker.py", WORKER)
    project.write("m.toml", 'steps.a = { timeout = 4, run = "RANK=0 PYTHONPATH=. python3 worker.py" }')
    summary = project.tipc(*run, "-q", status=1).stdout
    assert ("a Slurm node has no other way" if engine == "slurm" else "rank 0: in in_barrier") in summary
