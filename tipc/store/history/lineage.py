
from typing import TYPE_CHECKING

from tipc import git
from tipc.model.results import Results

if TYPE_CHECKING:
    from sqlite3 import Connection

_SECONDS = 30


def unrelated_runs(database: "Connection", run: Results) -> set[int]:
    """Returns the runs that are not at an ancestor of this run's commit or, if git cannot tell, on its branch."""
    query = "SELECT id, git_commit, branch FROM runs WHERE mode = ? AND git_commit NOT IN ('', ?)"
    if not run.commit.isalnum() or not (others := database.execute(query, (run.mode, run.commit)).fetchall()):
        return set()
    ancestors = set(git.answer("rev-list", run.commit, "--", seconds=_SECONDS).split())
    others = [row for row in others if row[1] not in ancestors]
    if others and ancestors and git.answer("rev-parse", "--is-shallow-repository") == "false":
        return {number for number, _, _ in others}
    return {number for number, _, branch in others if branch and run.branch and branch != run.branch}
