import re
import subprocess

from support import REPOSITORY


def actionlint(workflow):
    return subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)


def test_actionlint_accepts_the_github_recipe():
    workflow = re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.DOTALL)[1]
    assert (done := actionlint(workflow)).returncode == 0, done.stdout
    assert "merge-multiples" in actionlint(workflow.replace("merge-multiple:", "merge-multiples:")).stdout
