"""Makes commits in a test's project."""

import subprocess


def git(project, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *who, *words], cwd=project.root, text=True, stderr=subprocess.PIPE).strip()


def commit(project, files=None):
    """Writes the files, commits all that there is, and returns the hash."""
    if not (project.root / ".git").exists():
        git(project, "init", "--initial-branch=main")
        project.write(".gitignore", ".tipc\ndata\nout\nvenv\n*.egg-info\n__pycache__\n")
    for name, text in (files or {}).items():
        project.write(name, text)
    git(project, "add", "--all")
    git(project, "commit", "--allow-empty", "--message=change")
    return git(project, "rev-parse", "HEAD")
