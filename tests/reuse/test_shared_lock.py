"""Matrices with one `lock` share files, so a resumed job must not be left with another matrix's output."""


def test_a_job_does_not_resume_on_what_another_matrix_with_its_lock_wrote(project):
    for name in "ab":
        project.write(
            f"{name}.toml",
            f"""
            lock = "model"
            steps.train.run = "echo {name} > weights"
            steps.infer.needs = ["train"]
            steps.infer.run = "(test {name} = b || ! mkdir tried) && echo {name}:$(cat weights) >> used"
            """,
        )
    project.tipc("run", "a.toml", "b.toml", "--out", "run", status=1)
    project.tipc("run", "a.toml", "b.toml", "--resume", "run")
    assert project.read("used").split() == ["b:b", "a:a"]
