"""Tests `after_matching`, with which a summary for each model waits only for that model's jobs."""

import pytest

MATRIX = """
[axes]
m = ["a", "b"]
seed = [1, 2]
[steps.train]
run = "echo {{ m }}{{ seed }} >> calls; test {{ m }}{{ seed }} != a1 || ! mkdir tried"
[steps.mean]
over = ["m"]
after_matching = ["train"]
run = "echo mean-{{ m }} >> calls"
"""
OF_B = ["m:train:m=b:seed=1", "m:train:m=b:seed=2", "m:mean:m=b"]


def ids(project, *words):
    return [job["id"] for job in project.plan("m.toml", *words)]


def test_a_summary_runs_after_a_failure_and_again_after_its_retry(project):
    project.write("m.toml", MATRIX)
    project.tipc("run", "m.toml", "--out", "run", status=1)
    assert project.new_words("calls") == ["a1", "a2", "b1", "b2", "mean-a", "mean-b"]
    project.tipc("run", "m.toml", "--resume", "run")
    assert project.new_words("calls") == ["a1", "mean-a"]


def test_a_summary_waits_for_its_own_jobs_and_no_others(project):
    # The jobs of b end only once a's summary has run, and that summary fails unless a's slow jobs have ended.
    train = "until test {{ m }} = a -o -e mean-a; do sleep 0.05; done; sleep 0.2; touch {{ m }}{{ seed }}"
    steps = f"""
    [steps.train]
    run = "{train}"
    [steps.mean]
    over = ["m"]
    after_matching = ["train"]
    run = "cat {{{{ m }}}}1 {{{{ m }}}}2 && touch mean-{{{{ m }}}}"
    """
    project.write("m.toml", MATRIX.partition("[steps")[0] + steps)
    project.tipc("run", "m.toml", "-j", "6", "--timeout", "30")


@pytest.mark.parametrize(
    "words", [["--only", "m:mean:m=b"], ["--step", "mean", "--where", "m == 'b'"], ["--shard", "2/2"]]
)
def test_a_summary_is_never_parted_from_its_jobs(project, words):
    project.write("m.toml", MATRIX)
    assert ids(project, *words) == OF_B


def test_a_clean_up_follows_any_one_of_its_jobs(project):
    project.write("m.toml", MATRIX + "always = true")
    assert ids(project, "--only", OF_B[0]) == [OF_B[0], OF_B[2]]
    assert ids(project, "--where", "seed == 1", "--shard", "2/2") == [OF_B[0], OF_B[2]]
    assert ids(project, "--step", "mean") == ["m:mean:m=a", "m:mean:m=b"]


@pytest.mark.parametrize(("path", "status"), [("{{ m }}.pt", 0), ("model.pt", 2)])
def test_a_job_may_overwrite_the_output_of_its_own_matching_job_alone(project, path, status):
    keys = f'over = ["m"]\nrun = "date +%N >> {path}"\ncreates = "{path}"'
    project.write(
        "m.toml", f'axes.m = ["a", "b"]\n[steps.train]\n{keys}\n[steps.prune]\n{keys}\nafter_matching = ["train"]'
    )
    project.tipc("run", "m.toml", "-j", "2", status=status)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["train"]', '["trian"]', "unknown step 'trian'"),
        ('["train"]', '["mean"]', "cycle"),
        ("[steps.mean]", 'ready = "true"\n[steps.mean]', "this names a service"),
    ],
)
def test_a_step_that_cannot_be_waited_for_is_refused(project, old, new, message):
    project.write("m.toml", MATRIX.replace(old, new))
    assert message in project.tipc("run", "m.toml", status=2).stderr


def test_a_summary_leaves_the_loop_of_its_needs_to_follow_a_later_step(project):
    first = '[steps.fetch]\nover = ["m"]\nrun = "true"\n[steps.train]'
    project.write("m.toml", MATRIX.replace("[steps.train]", first) + 'needs = ["fetch"]')
    assert ids(project, "--only", OF_B[2]) == ["m:fetch:m=b", *OF_B]
