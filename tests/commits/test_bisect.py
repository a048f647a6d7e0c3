import json
import re
import shlex
import shutil

import pytest
from repositories import commit, git

import tipc

MATRIX = """
[steps.other]
run = 'echo other >> "$CALLS"'
[steps.build]
run = 'echo build >> "$CALLS"; sh build.sh'
[steps.s]
needs = ["build"]
run = 'echo s >> "$CALLS"; bash t.sh'
metrics.ms = { label = "ms", better = "lower" }
"""
GOOD, BAD, BROKEN = "echo ms: 5", "echo 'ValueError: shape (3, 4)'; false", "echo 'ImportError: no fast'; false"


def timed(speed):
    """Each call is 2% slower than the one before."""
    return f'echo "ms: $(( {speed} * (50 + $(grep -cx s "$CALLS")) )).0"'


def history(project, *scripts, matrix=MATRIX):
    commit(project, {"m.toml": matrix, "build.sh": ""})
    return [commit(project, {"t.sh": script}) for script in scripts]


def bisect(project, *words, status=0):
    return json.loads(project.tipc("bisect", "m:s", *words, "--format", "json", status=status).stdout)


def test_the_history_gives_the_matrix_the_settings_and_the_ends(project, calls):
    matrix = 'modes = ["quick", "full"]\n[vars]\nscript = "absent.sh"\n' + MATRIX.replace("t.sh", "{{ script }}")
    history(project, GOOD, matrix=matrix)
    project.tipc("run", "m.toml", "full", "--set", "script=t.sh")
    commits = history(project, GOOD, GOOD, BAD, BAD, BAD, matrix=matrix)
    project.tipc("run", "m.toml", "full", "--set", "script=t.sh", status=1)
    mended = commit(project, {"t.sh": GOOD})
    shutil.rmtree(".tipc/runs")
    stored = (project.root / ".tipc/history.sqlite").read_bytes()
    calls()
    found = bisect(project)
    assert (found["first_bad"], found["last_good"]) == (commits[2], commits[1])
    assert set(made := calls()) == {"build", "s"}
    assert found["runs"] == made.count("s")
    assert (git(project, "rev-parse", "HEAD"), git(project, "status", "--short")) == (mended, "")
    assert (project.root / ".tipc/history.sqlite").read_bytes() == stored


@pytest.mark.parametrize("style", ["summary", "markdown"])
@pytest.mark.parametrize("script", [BAD, "echo ms: 50"])
def test_the_summary_offers_a_command_that_works(project, script, style):
    for _ in range(3):
        history(project, GOOD)
        project.tipc("run", "m.toml")
    commits = history(project, GOOD, script, script)
    said = project.tipc("run", "m.toml", status=None).stdout
    said = said if style == "summary" else project.tipc("report", "--format", "markdown", status=None).stdout
    [command] = re.findall(r"tipc (bisect [^`\n]*)", said)
    shutil.rmtree(".tipc")  # it works on another machine too
    assert f"the first bad commit is {commits[1][:10]}" in project.tipc(*shlex.split(command)).stdout


def test_the_history_gives_the_ends_of_a_slowdown(project):
    for _ in range(3):
        history(project, GOOD)
        project.tipc("run", "m.toml")
    commits = history(project, GOOD, GOOD, "echo ms: 50", "echo ms: 50")
    project.tipc("run", "m.toml")
    assert "add --metric ms" in project.tipc("bisect", "m:s", status=2).stderr
    assert bisect(project, "--metric", "ms")["first_bad"] == commits[2]


def test_it_steps_over_commits_that_are_broken_in_another_way(project):
    commits = history(project, GOOD, GOOD, *[BROKEN] * 6, GOOD, BAD, BAD.replace("3, 4", "7, 9"))
    found = bisect(project, "m.toml", "--good", commits[0])
    assert found["first_bad"] == commits[9]
    assert set(found["skipped"].values()) == {"ImportError: no fast"}


def test_skipped_commits_leave_a_range(project):
    commits = history(project, GOOD, GOOD, BROKEN)
    commits += [commit(project, {"build.sh": BROKEN, "t.sh": BAD}), commit(project, {"build.sh": ""}), commit(project)]
    found = bisect(project, "m.toml", "--good", commits[0], status=1)
    assert (found["first_bad"], [each["hash"] for each in found["candidates"]]) == (None, commits[2:5])
    said = project.tipc("bisect", "m:s", "m.toml", "--good", commits[0], status=1).stdout
    assert f"one of the 3 in {commits[1][:10]}..{commits[4][:10]}" in said
    assert "needs m:build, which failed: ImportError: no fast" in said


def test_it_follows_a_merged_branch(project):
    [good] = history(project, GOOD)
    git(project, "switch", "--create", "topic")
    _, culprit, _ = (commit(project, {"t.sh": script}) for script in (GOOD, BAD, BAD))
    git(project, "switch", "main")
    commit(project, {"notes": "1"})
    git(project, "merge", "--no-edit", "topic")
    assert bisect(project, "m.toml", "--good", good)["first_bad"] == culprit


@pytest.mark.parametrize(("script", "words"), [(BAD, []), ("echo ms: 50", ["--metric", "ms"])])
def test_an_old_branch_is_not_blamed_for_lacking_a_fix(project, script, words):
    history(project, script)
    git(project, "switch", "--create", "topic")
    for _ in range(4):
        commit(project)
    git(project, "switch", "main")
    good = commit(project, {"t.sh": GOOD})
    git(project, "merge", "--no-edit", "topic")
    culprit = commit(project, {"t.sh": script})
    assert bisect(project, "m.toml", "--good", good, *words)["first_bad"] == culprit


def test_a_small_step_between_two_large_ones_is_not_blamed(project):
    commits = history(project, *(f"echo ms: {value}.00" for value in (100, 114, 116, 130)))
    found = bisect(project, "m.toml", "--good", commits[0], "--metric", "ms", status=1)
    assert found["first_bad"] is None
    assert "several steps" in found["evidence"]


def test_a_test_that_broke_inside_a_failing_job(project):
    def report(*failed):
        cases = "".join(f'<testcase name="{name}">{"<failure/>" * (name in failed)}</testcase>' for name in "abc")
        return f"echo '<testsuite>{cases}</testsuite>' > out; false"

    scripts = report("a"), report("a", "c"), report("a"), report("a", "b"), report("a", "b")
    commits = history(project, *scripts, matrix='[steps.s]\nrun = "sh t.sh"\njunit = "out"\n')
    assert bisect(project, "m.toml", "--good", commits[0])["first_bad"] == commits[3]


def test_a_flaky_job_gets_no_commit_blamed(project):
    flaky = f'if (( $(grep -cx s "$CALLS") % 4 == 1 )); then {BAD}; else {GOOD}; fi'
    commits = history(project, GOOD, *[flaky] * 7)
    found = bisect(project, "m.toml", "--good", commits[0], status=1)
    assert (found["first_bad"], found["candidates"]) == (None, [])
    assert "flaky" in found["evidence"]


def test_a_metric_is_followed_on_a_machine_that_drifts(project):
    commits = history(project, *[timed(100)] * 3, BROKEN, BROKEN, *[timed(100)] * 4, timed(125), timed(125))
    found = bisect(project, "m.toml", "--good", commits[0], "--metric", "ms")
    assert found["first_bad"] == commits[9]
    assert re.search(r"ms .* \(\+2\d\.\d%", found["evidence"])


def test_a_job_that_fails_by_its_bound_still_gives_the_metric(project):
    scripts = [f"echo ms: {value}.0" for value in (5, 5, 9, 9)]
    commits = history(project, *scripts, matrix=MATRIX.replace('better = "lower"', "max = 6"))
    assert bisect(project, "m.toml", "--good", commits[0], "--metric", "ms")["first_bad"] == commits[2]
    assert bisect(project, "m.toml", "--good", commits[0])["first_bad"] == commits[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m:s", "the history knows no matrix"),
        ("m:s m.toml", "the history has no result"),
        ("m:x m.toml --good HEAD~3", "no job has the id 'm:x'"),
        ("m:s m.toml --good HEAD~3 --step other", "the selectors leave out"),
        ("m:s m.toml --good v9", "no commit 'v9'"),
        ("m:s m.toml --good HEAD", "are one commit"),
        ("m:s m.toml --good HEAD --bad HEAD~3", "may be swapped"),
        ("m:s m.toml --good HEAD~3 --bad HEAD~2", "does not fail at the bad commit"),
        ("m:s m.toml --good HEAD~1", "does not pass at the good commit"),
        ("m:s m.toml --good HEAD~3 --bad HEAD~2 --metric ms", "the two ends do not differ"),
        ("m:s m.toml --good HEAD~3 --metric ms", "gives no ms at"),
        ("m:s m.toml --good HEAD~3 --metric mss", "has no metric 'mss'"),
    ],
)
def test_bad_input_is_refused(project, words, message):
    history(project, GOOD, GOOD, BAD, BAD)
    assert message in project.tipc("bisect", *words.split(), status=2).stderr


def test_a_folder_outside_git_is_refused(project):
    project.write("m.toml", MATRIX)
    for words in (["bisect", "m:s", "m.toml"], ["bisect", "m:s"], ["ab", "main", "m.toml"]):
        assert "not in a git repository" in project.tipc(*words, status=2).stderr


def test_the_library(project):
    commits = history(project, GOOD, GOOD, BAD, BAD)
    assert tipc.bisect("m:s", tipc.load("m.toml"), good=commits[0]).first_bad == commits[2]
