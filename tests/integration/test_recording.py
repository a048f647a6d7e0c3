"""What a recording cannot know is kept for the real run, or refused."""

import re

import pytest
from integration.script_support import Bench


@pytest.fixture
def bench(project, tmp_path_factory, monkeypatch):
    return Bench(project, tmp_path_factory.mktemp("programs"), monkeypatch)


def test_no_made_up_duration_is_written_and_each_turn_has_a_time_of_its_own(bench):
    said = bench.imported("""
        for m in a b; do
          began=$(date +%s); python t.py runs/$(date +%H%M%S)
          echo $m $(($(date +%s) - began)) >> times
          echo $m $SECONDS >> totals
        done""")
    assert re.findall(r":([0-9]): warning: a recording cannot know how long", said) == ["3", "4"]
    assert ":2: warning: the matrix keeps the time of its recording" in said
    first, second = (job["command"] for job in bench.project.plan("made.toml"))
    assert first != second
    assert "echo" not in first + second


def test_what_the_matrix_fixes_or_lacks_is_a_warning(bench):
    said = bench.imported("""
        ulimit -n 999
        read -p "Which? " choice
        python a.py $choice --seed $RANDOM --workers $(nproc); status=$?
        if [ $status != 0 ]; then python recover.py; fi""")
    assert sorted(re.findall(r"s.sh:(.*)", said)) == [
        "1: warning: `ulimit` is left out; do that before you start tipc",
        "2: warning: the script asks for input here, and got none",
        "3: warning: the matrix keeps what `RANDOM` gave in the recording",
        "3: warning: the matrix keeps what `nproc` gave in the recording",
        "4: warning: the matrix lacks `python recover.py`, which runs only after a failure",
    ]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("python a.py\nwhile :; do :; done", ":2: the script goes round a loop"),
        ("python a.py\nuntil [ -f done ]; do sleep 1; done", ":2: the script goes round a loop"),
        ("python a.py\nyes", ":2: the script prints more than"),
        ("python a.py\nyes > big", ":2: the script writes a file of over"),
        ("f() { f; }\nf", ":1: tipc cannot record functions that"),
        ("echo hello\nls", "s.sh: the script starts no program"),
        ("python a.py\npython b.py ${DATA:?is needed}", ":2: bash stops here: DATA: is needed"),
        ("python a.py\npython b.py ${DATA:?} | tee log\ntrue", ":2: bash stops here: DATA"),
        ("set -u\npython a.py\npython b.py $DATA", ":3: bash stops here: DATA: unbound variable"),
        ('python a.py\n[ "$1" ] || { echo "usage: s.sh N"; exit 1; }', ":2: the script stops with status 1; its last"),
        ("set -e\ncp nothing there\npython a.py", ":2: the script stops with status 1"),
        ("python a.py\nif then", ":2: bash stops here: syntax error"),
        ("for a in 1; do\r\npython a.py\r\ndone\r\n", "save it with Unix line ends"),
        ("python a.py > missing/log\npython b.py", ":1: bash does not start `python`: missing/log"),
        ("#!/usr/bin/env python\nprint()", ":1: tipc records bash scripts"),
        (
            "best=$(python a.py | grep best | cut -d' ' -f2)\npython b.py $best",
            ":1: a recording cannot know what `python a",
        ),
        (
            "python a.py > log\npython b.py $(tail -n1 log)",
            ":2: a recording cannot know what a program will have written",
        ),
        ("python a.py\nread x < out.txt\npython b.py $x", ":2: a recording cannot know"),
        ("python a.py --out old\npython b.py $(cat old/best)", ":2: a recording cannot know"),
        ("python a.py --out old\nfor w in old/*; do python b.py $w; done", ":2: a recording cannot know which files"),
        ("python a.py\nbash $0", ":2: the script has more than 300 processes"),
        ("python a.py\nfor w in out/*.pt; do python b.py $w; done", ":2: a recording cannot know which files"),
        ("v=$(python a.py)\nif [[ $v == yes ]]; then python b.py; fi", ":1: a recording cannot know"),
        ("python a.py\nif [ -f ok ]; then python b.py; fi", ":2: a recording cannot know whether"),
        ("python a.py > log\nif grep -q nan log; then python b.py; fi", ":2: a recording cannot know"),
        ("export SEED=$(python a.py)\npython b.py", ":1: a recording cannot know"),
        ("while ((SECONDS < 5)); do python a.py; done", ":1: a recording cannot know how long"),
        ("python a.py\nif cat out/* > all; then python b.py; fi", ":2: a recording cannot know"),
        ("python a.py\nif cp best.pt kept.pt; then python b.py; else python c.py; fi", ":2: a recording cannot know"),
        ("python a.py\nwc -l < out.txt > n\npython b.py $(cat n)", ":3: a recording cannot know"),
        ("python serve.py &\npython client.py", ":1: the script leaves this running"),
    ],
)
def test_what_cannot_be_recorded_is_refused_with_its_line(bench, script, message):
    bench.project.write("old/best", "from an earlier run")
    assert message in bench.imported(script, status=2)
    assert not (bench.project.root / "made.toml").exists()


def test_output_that_no_job_depends_on_is_a_warning(bench):
    said = bench.imported('python a.py\nacc=$(python eval.py)\necho "$acc" >> table\npython b.py')
    assert "s.sh:2: warning: a recording cannot know what `python eval.py` prints; the matrix leaves out" in said
    assert [job["command"] for job in bench.project.plan("made.toml")] == [
        "python a.py",
        "python eval.py",
        "python b.py",
    ]


def test_a_variable_that_is_not_set_is_a_warning(bench):
    said = bench.imported("OWN=; python a.py $OWN ${OPTIONAL:-1} '$QUOTED' --data=$DATA_DIR")
    assert re.findall(r":1: warning: (\S+) is not set", said) == ["$DATA_DIR"]


def test_a_check_of_a_log_still_fails_the_run(bench):
    bench.imported("python a.py > a.log\ngrep -q PASS a.log || exit 1\npython b.py")
    bench.project.tipc("run", "made.toml", status=1)
    assert len(bench.calls()) == 1
