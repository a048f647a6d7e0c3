"""An imported matrix loses nothing that the script makes, and does not pass on inputs that have changed."""

import pytest
from integration.script_support import Bench


@pytest.fixture
def bench(project, tmp_path_factory, monkeypatch):
    project.write("t.py", 'echo "loss 9"; echo "acc  0.$1"; echo "f1: \\"1$1\\""')
    return Bench(project, tmp_path_factory.mktemp("programs"), monkeypatch)


@pytest.mark.parametrize(
    ("reading", "change"),
    [
        ("for f in configs/*; do python b.py $f; done", "touch configs/new"),
        ("for f in $(ls configs); do python b.py $f; done", "touch configs/new"),
        ("for n in 1 2; do for f in configs/*; do python b.py $f $n; done; done", "touch configs/new"),
        ("all=(configs/*); for f in ${all[@]}; do python b.py $f & done; wait", "touch configs/new"),
        ("python b.py $(cat configs/a)", "echo 2 > configs/a"),
        ("python b.py $(<configs/b)", "echo 2 > configs/b"),
        ("source best.env; python b.py $lr", "echo lr=2 > best.env"),
        ("python b.py $(cat configs/b)", "echo 2 > configs/b"),
        ("while read n; do python b.py $n; done < configs/a", "echo 2 >> configs/a"),
        ("for n in 1 2; do lr=$(grep . configs/a | cut -c1); python b.py $lr $n; done", "echo 2 > configs/a"),
    ],
)
def test_the_run_fails_if_a_program_changes_what_the_script_reads_next(bench, reading, change):
    for name in ("configs/a", "configs/b"):
        bench.project.write(name, "1\n")
    bench.project.write("best.env", "lr=1\n")
    bench.project.write("a.py", 'eval "$CHANGE"')
    bench.imported(f"python a.py configs/a\n{reading}")
    wanted = bench.by_bash("s.sh")[0]
    bench.project.tipc("run", "made.toml")
    assert sorted(bench.calls()) == sorted(wanted)
    done = bench.project.tipc("run", "made.toml", status=1, env={"CHANGE": change})
    assert "an input has changed" in done.stdout + done.stderr
    assert len(bench.calls()) == 1


def test_a_file_that_was_read_before_the_first_program_is_checked_too(bench):
    bench.project.write("state", "1\n")
    bench.project.write("a.py", "echo 2 > state")
    bench.imported("for n in x y; do python a.py $n $(cat state); done")
    bench.project.tipc("run", "made.toml", status=1)
    assert len(bench.calls()) == 1


def test_inputs_that_are_read_before_any_program_need_no_check(bench):
    bench.project.write("configs/a", "1\n")
    assert "changed" not in bench.same("n=$(cat configs/a); for f in configs/*; do python t.py $n $f; done")


@pytest.mark.parametrize(
    "lines",
    [
        """acc=$(grep acc $m.log | tail -n1 | awk '{print $2}'); echo "$m,$acc" >> table""",
        'echo "$m: $(grep acc $m.log)" $(grep acc $m.log) | tee -a table',
        """acc=$(grep acc $m.log)\nf1=$(grep f1 $m.log | tr -d '"')\nprintf '%s|%s|%s\\n' $m "$acc" "$f1" >> table""",
        'all=$(cat $m.log)\nacc=$(echo "$all" | sed -n 2p | cut -c6-)\necho $acc > $m.acc\npython plot.py $m.acc',
        'all=$(cat $m.log)\necho "$(echo "$all" | head -n2)" >> table',
        'if [ -f $m.log ]; then\nacc=$(grep acc $m.log)\necho "$acc" >> table\nfi',
        'if grep -q 0.1 $m.log; then echo "$m good" >> table; else echo "$m bad" >> table; fi',
        'echo "$(date +%Y) $m" >> table',
        'acc=$(grep none $m.log || true); echo "$m,$acc,$(<$m.log)" >> table',
    ],
)
@pytest.mark.parametrize("options", ["", "set -euo pipefail"])
def test_a_table_of_results_gets_the_values_of_the_real_run(bench, options, lines):
    bench.same(f"{options}\necho head > table\nfor m in 1 2; do\npython t.py $m > $m.log 2>&1\n{lines}\ndone")


def test_a_loop_that_is_redirected_to_a_table_fills_it(bench):
    bench.same('python t.py 1 > 1.log\nfor k in acc f1; do\necho "$k $(grep $k 1.log)"\ndone > table')


def test_a_logged_time_is_that_of_the_run(bench):
    bench.imported('log() { echo "[$(date +%s)] $*" >> progress; }\nlog start\npython t.py')
    assert "date +%s" in bench.project.read("made.toml")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("acc=$(python e.py)\necho $acc >> table", ":3: this line writes a value"),
        ('acc=$(grep acc log)\necho "${acc#acc}" >> table', ":3: this line writes a value"),
        ("acc=$(grep acc log)\necho $((acc * 100)) >> table", "s.sh:"),
        ('acc=$(grep acc log)\nrm log\necho "$acc" >> table', ":4: this line writes a value"),
        ('acc=$(grep acc log)\n[ "$acc" ] || acc=none\necho "$acc" >> table', ":4: this line writes a value"),
        ('read a b c <<< "$(grep acc log)"\necho "$a $c" >> table', ":3: this line writes a value"),
        ("echo $SECONDS >> times", ":2: a recording cannot know the duration"),
        ('echo "$(date) took $SECONDS" >> times', ":2: a recording cannot know the duration"),
        ("if [ -f best ]; then mv best kept; touch moved; fi", ":2: a recording cannot know"),
        ("if [ -f best ]; then cp best kept; else python again.py; fi", ":2: a recording cannot know"),
        ("cp best kept || cp last kept", ":2: a recording cannot know"),
        ("echo 0 > best\npython e.py best\npython b.py $(cat best)", ":4: a recording cannot know"),
        ("python a.py || bad=1\npython b.py\nif [ $bad ]; then python tell.py; fi", ":4: `python tell.py` runs only"),
        ("for n in 8 4; do python a.py $n && break; done", ":2: `python a.py` runs only after a failure"),
        ("set -u; python a.py &\nwait $! || python tell.py", ":3: `python tell.py` runs only after a failure"),
        ("python a.py > a.log || { grep -q boom a.log || rm -rf out; }", ":2: a matrix cannot keep a fallback with"),
        ("python a.py > a.log || { grep -q boom a.log && python b.py; }", ":2: a matrix cannot keep a fallback with"),
        ("python a.py || { [ -f last.pt ] && python b.py; }", ":2: a matrix cannot keep a fallback with"),
        ("python a.py; rc=$?\nif [ $rc -ne 0 ] && [ $rc -ne 3 ]; then rm -rf out; fi", ":3: `rm -rf` runs only"),
        ("python a.py; rc=$?\nif [ $rc -eq 3 ]; then python b.py; fi", ":3: `python b.py` runs only"),
        ("python a.py; rc=$?\nif grep -q x log && [ $rc != 0 ]; then python b.py; fi", ":3: `python b.py` runs only"),
        ("python a.py || { cp best kept || rm -rf out; }", ":2: `cp best` runs only"),
        ("python a.py || { python b.py && rm -rf out; touch done; }", ":2: `python b.py` runs only"),
        ("timeout 10 python a.py || timeout 600 python a.py", ":2: `python a.py` runs only"),
        ('python a.py || python tell.py "failed with $?"', ":2: `python tell.py` runs only"),
        ('python a.py || python tell.py "failed at $(date)"', ":2: `python tell.py` runs only"),
        ("for m in 1 2; do python a.py $m || { n=$((n+1)); python tell.py $n; }; done", "`python tell.py` runs only"),
        ('acc=$(grep acc log || echo NA)\necho "$acc" >> table', ":3: this line depends on whether"),
        ('acc=$(grep acc log) || acc=NA\necho "$acc" >> table', ":3: this line depends on whether"),
        ('row() { echo "${1:-NA}" >> table; }\nrow "$(grep acc log)"', ":2: this line depends on whether"),
        ('row() { echo "${1#acc}" >> table; }\nrow "$(grep acc log)"', ":2: this line writes a value"),
        ('acc=$(grep acc log)\necho "$acc" >> log\necho "$acc" >> table', "this line writes a value"),
        ("source best.env\npython b.py $lr", ":2: a recording cannot know"),
        ("python a.py\npython tell.py $?", ":3: `python tell.py` runs only after a failure"),
    ],
)
def test_what_the_matrix_would_lose_is_refused(bench, lines, message):
    assert message in bench.imported(f"python t.py 1 > log\n{lines}", status=2)


@pytest.mark.parametrize(
    "lines",
    [
        "python a.py $m || python b.py $m",
        "python a.py $m > $m.log 2>&1 || { python b.py $m > b$m.log 2>&1; echo $m >> failures; }",
        "python a.py $m || python a.py $m again || python b.py $m",
        "if python a.py $m; then echo $m ok >> table; else python b.py $m; echo $m failed >> table; fi",
        "python a.py $m && rc=0 || rc=$?\nif [ $rc != 0 ]; then python b.py $m; fi",
        "set +e; python a.py $m\nif [ $? != 0 ]; then python b.py $m; fi",
        "python a.py $m > $m.log || { [ -f $m.log ] && tail $m.log; n=$((n+1)); echo $(date); python b.py $m; }",
        "for try in 1 2 3; do python a.py $m && break; sleep 0; done",
        "python c.py $m || true\npython d.py $m || echo failed\npython a.py $m || echo $m >> failures",
    ],
)
def test_what_follows_a_failure_runs_and_hides_nothing(bench, monkeypatch, lines):
    bench.same(f"set -e\nfor m in 1 2; do\n{lines}\ndone")
    monkeypatch.setenv("TROUBLE", "a.py 1")
    calls, files = bench.by_bash("s.sh")
    bench.project.tipc("run", "made.toml", status=1)
    assert (bench.calls(), bench.files()) == (calls, files)


@pytest.mark.parametrize(
    "line", ["if ! docker info > /dev/null; then exit 1; fi", "for n in 1; do docker info > /dev/null && break; done"]
)
def test_a_silent_program_that_must_succeed_can_fail_the_run(bench, line):
    bench.imported(f"{line}\npython t.py")
    bench.project.tipc("run", "made.toml", status=1, env={"TROUBLE": "info"})


@pytest.mark.parametrize("joint", [";", "&&"])
def test_a_failing_fallback_goes_on_as_in_bash_and_keeps_the_exit_status(bench, joint):
    bench.project.write("a.py", "exit 7")
    bench.project.write("b.py", "exit 8")
    bench.imported(f"python a.py || {{ python b.py {joint} touch cleaned; }}")
    wanted = bench.by_bash("s.sh")
    done = bench.project.tipc("run", "made.toml", status=1)
    assert (bench.calls(), bench.files()) == wanted
    assert "exit status 7" in done.stdout + done.stderr
