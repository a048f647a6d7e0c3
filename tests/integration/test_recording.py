"""What a recording cannot know is kept for the real run, or refused."""

import re
import textwrap

import pytest
from integration.script_support import Bench

from tipc.script.recording.record import record
from tipc.script.recording.trace import Invocation, trace
from tipc.script.recording.words import shell_text


@pytest.fixture
def bench(project, tmp_path_factory, monkeypatch):
    return Bench(project, tmp_path_factory.mktemp("programs"), monkeypatch)


def test_each_turn_has_a_time_of_its_own(bench):
    said = bench.imported("for m in a b; do\nbegan=$(date +%s); python t.py runs/$(date +%H%M%S); echo $SECONDS\ndone")
    assert ":2: warning: the matrix keeps the time of its recording" in said
    first, second = (job["command"] for job in bench.project.plan("made.toml"))
    assert first != second


def test_what_the_matrix_fixes_or_lacks_is_a_warning(bench):
    said = bench.imported("""
        ulimit -n 999
        read -p "Which? " choice
        python a.py $choice --seed $RANDOM --workers $(nproc)""")
    assert sorted(re.findall(r"s.sh:(.*)", said)) == [
        "1: warning: `ulimit` is left out; do that before you start tipc",
        "2: warning: the script asks for input here, and got none",
        "3: warning: the matrix keeps what `RANDOM` gave in the recording",
        "3: warning: the matrix keeps what `nproc` gave in the recording",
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
        ("(python serve.py) &\n(python client.py) &\nwait", ":1: the script leaves this running"),
        ("python a.py\nfor w in old/*; do python b.py $w; done", ":2: a recording cannot know which files"),
        ("python a.py\nfor w in $(ls old); do python b.py $w; done", ":2: a recording cannot know which files"),
        ("python a.py\npython b.py $(cat old/best)", ":2: a recording cannot know"),
        ("python prepare.py\nfor f in data/*; do python b.py $f; done", ":2: a recording cannot know which files"),
    ],
)
def test_what_cannot_be_recorded_is_refused_with_its_line(bench, script, message):
    bench.project.write("old/best", "from an earlier run")
    bench.project.write("data/a.csv", "")
    assert message in bench.imported(script, status=2)
    assert not (bench.project.root / "made.toml").exists()


def test_output_that_no_job_depends_on_is_a_warning(bench):
    said = bench.imported('python a.py\nacc=$(python eval.py)\necho "$acc"\npython b.py')
    assert "s.sh:2: warning: a recording cannot know what `python eval.py` prints; no job depends on it" in said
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


def recorded(bench, script):
    """The actions, before they are folded."""
    bench.project.write("s.sh", textwrap.dedent(script))
    invocation = Invocation("s.sh", [], str(bench.project.root.resolve()))
    actions = record(invocation, lambda actions, sources, warnings: actions).actions
    assert bench.calls() == []
    return actions


def commands(actions):
    return [shell_text(action.words + action.tail) for action in actions if action.kind in ("program", "files")]


def shape(actions):
    """A letter for the branch of each program, a dot for one in the foreground, and a bar for each wait."""
    letters = {None: "."}
    return "".join(
        "|" if action.kind == "wait" else letters.setdefault(action.pid, chr(ord("a") + len(letters) - 1))
        for action in actions
        if action.kind in ("program", "wait")
    )


JOB = """#!/bin/bash -l
#SBATCH --gres=gpu:a100:2 # two
#SBATCH -J "a b"
cd $SLURM_SUBMIT_DIR
srun python t.py "$@" $X
"""


@pytest.mark.parametrize(
    ("script", "arguments", "branches", "cards"),
    [
        ("#SBATCH --array=0-4:2,7%2\n#SBATCH -G 1\npython t.py $SLURM_ARRAY_TASK_ID", ["0", "2", "4", "7"], "abcd", 1),
        ("#SBATCH -a 3-4\npython t.py $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MAX", ["2 4"] * 2, "ab", None),
        ("#SBATCH --gpus-per-node=4\nset -eu\nsrun -n1 -u python t.py 1", ["1"], ".", 4),
        ("echo\n#SBATCH --array=0-4\npython t.py 1", ["1"], ".", None),
        ("for n in 1 2; do sbatch -p short job.sh $n 'x y'; done", ["1 'x y'", "2 'x y'"], "ab", 2),
        ("sbatch --gres gpu --export=ALL,X=5 --array 1,2 -W job.sh; srun -G1 python t.py", ["5", "5", ""], "ab|.", 1),
        ("export X=1; sbatch --export=NONE job.sh 2", ["2"], "a", 2),
        ("sbatch --gpus=v100:3 --wrap 'python t.py 1; python t.py 2'", ["1", "2"], "aa", 3),
        ("sbatch <<END\n#!/bin/sh\n#SBATCH -G 8\npython t.py \\$SLURM_GPUS\nEND", ["8"], "a", 8),
        ("for n in 1 2; do sed s/.X/$n/ job.sh | sbatch; done", ["1", "2"], "ab", 2),
        ("for n in 1 2; do cp job.sh j; sed -i s/.X/$n/ j; sbatch j; rm j; done", ["1", "2"], "ab", 2),
        (
            "j=$(sbatch job.sh 1 | cut -d' ' -f4); echo $j >> ids; sbatch -d afterok:$j job.sh 2",
            ["1", "2"],
            "a|b",
            2,
        ),
        ("sbatch job.sh 1; [ -f other.yml ] && sbatch job.sh 2; sbatch job.sh 3", ["1", "3"], "ab", 2),
        ("seq 2 | xargs -P2 -I{} python t.py x{}; python t.py", ["x1", "x2", ""], "ab|.", None),
        ("""echo 1 2 "'3 4'" | xargs -n2 bash -c 'python t.py "$@"' _""", ["1 2", "'3 4'"], "..", None),
        ("printf '1\\0s\\0' | xargs -0rI% sh -c 'python t.py %'", ["1", "s"], "..", None),
        ("#SBATCH -G2\nset -u\npython t.py $CUDA_VISIBLE_DEVICES", ["0,1"], ".", 2),
        ("seq 2 | xargs -n1 -P0 python t.py & wait; python t.py", ["1", "2", ""], "ab|.", None),
        ("f() { python t.py $1; python t.py; }; export -f f; parallel f ::: 1 2", ["1", "", "2", ""], "aabb|", None),
        ("parallel -j2 python t.py {2/.} {1} {%} ::: a 'b c' ::: x/y.z", ["y a 1", "y 'b c' 2"], "ab|", None),
        ("parallel --bar -j1 python t.py {0} {#} ::: a b :::+ c d", ["a c 1", "b d 2"], "..", None),
        ("printf 'python t.py %s\\n' 1 2 | parallel --jobs=4", ["1", "2"], "ab|", None),
        ("parallel --colsep , python t.py {2} :::: <(echo 1,2; echo 3,4)", ["2", "4"], "ab|", None),
    ],
)
def test_what_a_launcher_starts_is_recorded(bench, script, arguments, branches, cards):
    bench.project.write("job.sh", JOB)
    actions = recorded(bench, script)
    assert commands(actions) == [f"python t.py {each}".strip() for each in arguments]
    assert shape(actions) == branches
    assert {action.gpu_count for action in actions if action.kind == "program"} == {cards}


def test_a_program_can_read_its_task_from_the_environment(bench, monkeypatch):
    monkeypatch.setenv("SBATCH_ARRAY_INX", "5-6")
    assert [action.env for action in recorded(bench, "python t.py")] == [
        {"SLURM_ARRAY_TASK_COUNT": "2", "SLURM_ARRAY_TASK_ID": task} for task in "56"
    ]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("#!/bin/bash\n#SBATCH -N 2\npython a.py", ":2: tipc cannot record a job on several nodes"),
        ("#SBATCH --ntasks=4\nsrun python a.py", ":2: tipc cannot record an `srun` of 4 tasks"),
        ("#SBATCH --ntasks=4\nmpirun python a.py", ":2: `mpirun` asks Slurm for its tasks"),
        ("#SBATCH --array=3-x\npython a.py", ":1: tipc cannot record --array=3-x"),
        ("#SBATCH -G 1\npython a.py --out $SLURM_JOB_ID", ":2: this uses the id"),
        ("#SBATCH -a 0-1\npython a.py\n[ $SLURM_ARRAY_TASK_ID = 0 ] || exit 3", ":3: the script stops with status 3"),
        ("python a.py $SLURM_ARRAY_TASK_ID", ":1: no array that tipc knows"),
        ("#$ -t 1-4\npython a.py ${SGE_TASK_ID:-1}", ":2: no array that tipc knows"),
        ("python a.py\nsbatch missing.sh", ":2: tipc cannot record the job script missing.sh"),
        (":\nsbatch --wrap 'python a.py > $SLURM_JOB_ID.json'", ":2: in line 1 of this job: this uses the id"),
        ("for n in 1 2; do sbatch --wrap 'python a.py &> $SLURM_JOB_ID.log'; done", "this uses the id"),
        ("python a.py > job.sh\nsbatch job.sh", ":2: a recording cannot know what is in job.sh"),
        ("sbatch -d singleton --wrap 'python a.py'", ":1: tipc cannot record --dependency=singleton"),
        ("sbatch -d afterok:12 --wrap 'python a.py'", ":1: tipc cannot record a job that waits for"),
        ("sbatch --wrap 'python s.py & python c.py; kill $!'", "tipc cannot keep a server"),
        ("f() { python a.py; }; export -f f\nfind . -exec bash -c f ';'", ":2: tipc cannot follow `find` into"),
        ("python a.py > vars\nsource ./vars\npython b.py $LR", ":2: a recording cannot know"),
        ("python -m venv v\nsource v/bin/activate\npython b.py", ":2: a recording cannot know"),
        ("python a.py\nif compgen -G 'o/*'; then python b.py; fi", ":2: a recording cannot know which"),
        ("! python a.py --wrong\npython a.py", ":1: the script wants this to fail"),
        ("qsub job.sh", ":1: tipc cannot follow `qsub`"),
        ("find . -name '*.sh' -exec sbatch {} ';'", ":1: tipc cannot follow `sbatch`"),
        ("tmux new-session -d 'python a.py'", ":1: tipc cannot follow `tmux`"),
        ("screen -dmS a python a.py", ":1: tipc cannot follow `screen`"),
        ("parallel --pipe python a.py < s.sh", ":1: tipc cannot record `parallel --pipe`"),
        ("python list.py | xargs -n1 python a.py", ":1: a recording cannot know what `python list.py`"),
        ("python a.py\nparallel python b.py :::: made.txt", ":2: a recording cannot know"),
        ("python a.py\nxargs -n1 python b.py < made.txt", ":2: a recording cannot know"),
        ("shopt -s nullglob\npython a.py\nfor f in o/*; do python b.py $f; done", ":3: a recording cannot know which"),
        ("shopt -s nullglob\npython a.py\nall=(o/*)\nfor f in ${all[@]}; do python b.py $f; done", ":3: a recording"),
        ("python a.py\nfor f in o/*; do [ -f $f ] || continue; python b.py $f; done", ":2: a recording cannot know"),
        ("mkdir o; python a.py o\nfor f in $(ls o); do python b.py $f; done", ":2: a recording cannot know which"),
        ("python a.py\nfor f in $(find -name '*.pt'); do [ -f $f ] && python b.py $f; done; :", ":2: a recording"),
        ("o=$(python a.py)\nn=$(echo $o | grep n: | cut -c3-)\npython b.py ${n:-4}", ":1: a recording cannot know"),
        ("o=$(python a.py)\n[[ $o =~ n=(.) ]] && n=${BASH_REMATCH[1]}\npython b.py $n", ":1: a recording cannot know"),
        ("touch n; python a.py --out n\npython b.py $(cat n)", ":2: a recording cannot know"),
        ("echo $(python a.py) >> table\npython plot.py table", ":1: this line writes a value"),
        ("a=$(python a.py)\nif [[ $a -gt 9 ]]; then bad=1; fi\nexit $bad", ":1: a recording cannot know"),
        ('a=$(python a.py)\necho "$a" | grep -q nan && bad=1\nexit ${bad:-0}', "verdict depends on it"),
        ('set -e\na=$(python a.py)\n[ "$a" != nan ]', ":2: a recording cannot know"),
        ("if python a.py | grep -q nan; then exit 1; fi", ":1: a recording cannot know"),
        ("for n in 1 2; do [ -f at$((n - 1)) ] && python b.py; python a.py $n; done", ":1: a recording cannot know"),
    ],
)
def test_work_or_a_verdict_that_would_be_lost_is_refused(bench, script, message):
    assert message in bench.imported(script, status=2)


@pytest.mark.parametrize("is_stale", [False, True])
@pytest.mark.parametrize(
    "check",
    [
        "grep -q nan out && failed=1\npython b.py\nexit ${failed:-0}",
        "if cat out | grep -q nan; then\n  echo bad\n  exit 1\nfi",
        "if ! grep -q PASS out; then exit 1; fi\npython b.py",
        "failed=0\ngrep -q PASS out || failed=1\n[ $failed = 0 ]",
        "grep PASS out\nif [ $? != 0 ]; then exit 1; fi",
        "if [ -f out ] && grep -q nan out; then exit 1; fi",
        "diff out expected",
        "set -e\nsaid=$(grep PASS out)\necho $said",
        "set -eo pipefail\nsaid=$(grep PASS out | cut -c1)\npython b.py",
        "set -e\nawk '/nan/ {exit 1}' out\npython b.py",
        "bad() { grep nan out; }\nif bad; then exit 1; fi",
        "good() {\n  grep -q PASS out\n}\ngood || exit 1",
        "[ -f good ] || exit 1\npython b.py",
        "set -e\n[ -f good ]\npython b.py",
        "f() { grep -q nan out && exit 1; true; }; export -f f\nbash -c f || exit",
    ],
)
def test_the_script_s_own_check_decides_the_run(bench, check, is_stale):
    project = bench.project
    project.write("expected", "PASS\n")
    project.write("a.py", "echo $SAY > out; rm -f good; [ $SAY = nan ] || touch good")
    for name in ("out", "good") if is_stale else ():
        project.write(name, "PASS\n")
    bench.imported(f"python a.py\n{check}")
    project.tipc("run", "made.toml", env={"SAY": "PASS"})
    project.tipc("run", "made.toml", env={"SAY": "nan"}, status=1)


def test_what_only_sets_up_the_shell_or_prints_is_neither_a_job_nor_refused(bench):
    bench.project.write("b/own.cfg", "")
    script = """
        set -e
        eval "$(conda shell.bash hook)"
        . "$(conda info --base)/etc/profile.d/conda.sh"; source ~/.bashrc; source activate x; source v/bin/activate
        module load cuda; nvidia-smi; hostname; date; which python9; python --version; pip list | head
        cd $SLURM_SUBMIT_DIR
        select answer in yes no; do break; done || true
        for p in a b c; do if [ -f $p/own.cfg ]; then python own.py $p; else time python t.py $p; fi; done
        if [ ! -d logs ]; then mkdir logs; fi
        [ -f result ] || python last.py
        echo "$(date) done"
        for f in logs/*.log; do name=$(basename $f); echo "$name: $(tail -n1 $f)"; done"""
    wanted = ["python t.py a", "python own.py b", "python t.py c", "mkdir logs", "python last.py"]
    assert commands(recorded(bench, script)) == wanted


@pytest.mark.parametrize(
    "body",
    [
        "python t.py $m > $m.log\nacc=$(grep acc $m.log | tail -n1) || true\necho $acc",
        "python t.py $m > $m.log\nacc=$(cat $m.json) || true",
        "grep -q finished $m.log && continue\npython t.py $m > $m.log",
    ],
)
def test_a_tool_that_misses_a_program_s_output_ends_no_loop(bench, body):
    actions = recorded(bench, f"set -euo pipefail\nfor m in a b; do\n{body}\ndone")
    assert commands(actions) == ["python t.py a", "python t.py b"]


@pytest.mark.parametrize("line", ["acc=$(python a.py | grep acc)", "python a.py\nacc=$(cat acc)"])
def test_output_that_the_script_must_find_decides_the_run(bench, line):
    bench.project.write("a.py", "rm -f acc; touch $SAY; echo $SAY")
    bench.imported(f"set -e\n{line}\necho $acc")
    bench.project.tipc("run", "made.toml", env={"SAY": "acc"})
    bench.project.tipc("run", "made.toml", env={"SAY": "nan"}, status=1)


@pytest.mark.parametrize(
    "script",
    [
        "python a.py\nfor f in configs/*; do python b.py $f; done",
        "for seed in 1 2; do for f in nets/*; do python b.py $f $seed; done; done",
    ],
)
def test_a_loop_over_input_files_is_kept(bench, script):
    for name in ("configs/a", "configs/b", "nets/a", "nets/b"):
        bench.project.write(name, "")
    bench.same(script)


def test_each_job_draws_its_own_random_numbers(bench):
    actions = recorded(bench, "for n in 1 2 3; do sbatch --wrap 'python t.py $RANDOM'; done")
    assert len(set(commands(actions))) == 3


def test_a_log_needs_no_job_id(bench):
    bench.imported("#SBATCH -J a\nfor m in a b; do python t.py $m > $m-$SLURM_JOB_ID.log 2>&1; done")
    bench.project.tipc("run", "made.toml")
    assert sorted(path.name for path in bench.project.root.glob("*.log")) == ["a-job.log", "b-job.log"]


def test_subshells_that_start_one_straight_after_another_are_branches(bench):
    actions = recorded(bench, "(python a.py; python b.py) &\n" * 3 + "wait\npython c.py")
    assert shape(actions) == "aabbcc|."


def test_a_background_job_that_ends_at_once_is_seen(bench):
    bench.project.write("s.sh", ": &\n" * 500)
    events = trace(Invocation("s.sh", [], str(bench.project.root.resolve())), [], {}).events
    assert sum(event.kind == "background" for event in events) >= 499  # no command follows the last


@pytest.mark.parametrize("reading", ["x=$(cat res.txt)", "read x < res.txt"])
def test_an_old_file_counts_only_if_it_is_read_before_any_program(bench, reading):
    bench.project.write("res.txt", "7\n")
    assert "s.sh:2: a recording cannot know" in bench.imported(f"python a.py\n{reading}\npython b.py $x", status=2)
    assert "b.py 7" in bench.same(f"{reading}\npython a.py\n{reading}\npython b.py $x")


def test_a_byte_order_mark_is_named(bench):
    assert "s.sh:1: bash cannot read a byte-order mark" in bench.imported("\ufeff#!/bin/bash\npython a.py", status=2)
