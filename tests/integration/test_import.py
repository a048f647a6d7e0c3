"""`tipc import`, in the real sandbox, on scripts of our own."""

import os
import random
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from integration.script_support import Bench
from support import REPOSITORY


@pytest.fixture
def bench(project, tmp_path_factory, monkeypatch):
    return Bench(project, tmp_path_factory.mktemp("programs"), monkeypatch)


def test_the_manual_s_sweep_becomes_the_manual_s_matrix(bench):
    page = (REPOSITORY / "docs/scripts.md").read_text()
    script, matrix = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("bash", "toml"))
    assert bench.same(script) == matrix.replace("sweep.sh", "s.sh")
    assert (script.count("\n"), len(bench.project.plan("made.toml"))) == (17, 44)
    assert matrix.count("\n") <= 60
    bench.project.tipc("run", "made.toml", "--out", "run", status=1, env={"TROUBLE": "train.py --model vit"})
    statuses = bench.project.statuses()
    assert {status for job, status in statuses.items() if "model=vit" in job} == {"failed", "blocked"}
    assert {status for job, status in statuses.items() if "model=vit" not in job} == {"passed"}


SCRIPTS = {
    "odd values": r"""
        for v in "a b" "it's" '$HOME' '{{x}}' '' '*' 'é"\' default by; do
          for n in 1.0 1 01; do python t.py "$v" "--at=<$v>" "{$n}" --n "$n"; done
        done""",
    "repeated and reordered values": """
        for a in 1 1 2; do python t.py $a; done
        for m in x y; do [ $m = x ] && l="1 2" || l="2 1 3"; for b in $l; do python u.py $m $b; done; done""",
    "options in a loop": 'for o in "--lr 1 --amp" "--lr 2" ""; do python t.py $o --go; done',
    "while, until and counting": """
        printf 'a 1\\nb 2\\n' > list
        while read -r m n; do python t.py $m $n; done < list
        cat list | while read m n; do python u.py $n; done
        i=0; while [ $i -lt 2 ]; do python v.py $i; i=$((i + 1)); done
        for ((k = 0; k < 3; k++)); do python w.py $k; done
        for ((k = 0; k < 2; k++)) { python x.py $k; }
        until ((i == 0)); do python y.py $((i--)); done""",
    "leaving loops": """
        f() { for q in 1 2; do for r in 1 2; do python f.py $1 $q $r; [ $r = 2 ] && return; done; done; }
        for a in 1 2 3; do for b in 1 2; do [ $a$b = 22 ] && continue 2; [ $a = 3 ] && break 2; f $a$b; done
          python e.py $a
        done; python last.py""",
    "branches": """
        for g in 1 2 1x; do
          if [ $g = 2 ]; then torchrun --nproc 2 train.py; else python train.py; fi
          [ $g = 1 ] || python extra.py $g
          python eval.py $g
        done""",
    "ways to start a program": """
        export PATH=$PATH:/usr/bin
        run() { "$@"; }
        run python a.py; command python b.py; env SEED=1 python c.py; nohup python d.py >/dev/null 2>&1
        timeout -k 1 5m python e.py; bash -c 'python f.py "$1"' _ 'x y'; "$(command -v python)" g.py
        eval "python h.py; python i.py"; time python j.py; exec python k.py""",
    "options of the shell": """
        set -aeuxCo pipefail; shopt -s nullglob extglob; IFS=,; list=1,2
        for s in $list; do SEED=$s; python t.py $s > $s.log; done""",
    "variables": """
        for s in 1 2; do python t.py $s; export SEED="$s \\$x ~"; python u.py; done; unset SEED; python v.py""",
    "names that the recorder might use too": """
        echo 'echo $name $first $word $words $pid $flags $status $input >> seen' > t.py
        echo 'python t.py' > inner.sh
        export name=1 first=2 word=3 words=4 pid=5 flags=6 status=7 input=8
        python t.py; env SEED=1 python t.py; bash inner.sh; python u.py $(printenv input)""",
    "files": """
        set -euo pipefail
        echo 'touch "$1/model.pt" "$1/b.pt"; echo "acc $2"' > train.py
        for n in 1 2; do
          mkdir -p out/$n kept/$n
          cat > out/$n/c.yml <<END
        n: $n
        rate: RATE
        END
          sed -i "s/RATE/0.$n/" out/$n/c.yml
          python train.py out/$n $n > out/$n/train.log 2>&1
          cp out/$n/*.pt kept/$n/
          grep acc out/$n/train.log >> table
          python train.py out/$n x | tee out/$n/again.log | sed s/acc/ACC/ > out/$n/loud.txt
          : > out/$n/done
        done
        rm -r out/1""",
    "a folder that a program makes": """
        echo 'mkdir -p build/x' > make.py
        python make.py; cd build/x; echo hi > note; python t.py > t.log; cd ../..; python u.py""",
    "a folder that is never made": """
        mkdir logs; logs=$PWD/logs
        python t.py; cd a/b; python u.py >> $logs/u.log 2>&1""",
    "one log for many": """
        echo 'echo "said $2"' > say.py
        for a in 1 2; do python say.py - $a; done > all.log 2>&1
        { python say.py - 3; python say.py - 4; } | tee both.log""",
    "results gathered after each call and at the end": """
        echo 'echo "acc $1"' > t.py
        python t.py a > a.log 2>&1; grep acc a.log >> table
        python t.py b > b.log 2>&1; grep acc b.log >> table
        for n in a b; do for word in acc c; do grep $word $n.log >> other; done; done""",
    "input": """
        echo 'cat >> got' > take.py
        echo yes | python take.py; python take.py <<< "a b"; python take.py < take.py""",
    "a choice at run time": """
        echo 'mkdir -p $2; [ $3 = 1 ] || touch $2/best' > train.py
        for n in 1 2; do
          python train.py - out$n $n
          if [ -f out$n/best ]; then w=out$n/best; else w=out$n/last; fi
          python eval.py --weights=$w
          if [ -f out$n/best ]; then rm out$n/best; fi
        done""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_matrix_does_what_the_script_does(bench, name):
    bench.same(SCRIPTS[name])


def test_the_script_s_own_names_and_sums_are_kept(bench):
    made = bench.same("""
        total=512
        for config in conf/net.yml conf/vit.yml; do name=$(basename $config .yml); for n in 1 2 4; do
          python t.py --out=runs/$name-$n --log $name.txt --batch $((total / n)) --port=$((29500 + $n))
        done; done""")
    assert tomllib.loads(made)["vars"] == {
        "python": "python",
        "config_name": {"by": "config", "conf/net.yml": "net", "conf/vit.yml": "vit"},
        "batch": "{{ 512 // n }}",
    }
    assert "--out=runs/{{ config_name }}-{{ n }}" in made
    assert "--port={{ 29500 + n }}" in made


@pytest.mark.parametrize(
    "body",
    [
        "for s in 1 2; do python train.py $m $s; done; python mean.py $m",
        "for s in 1 2; do python train.py $m $s --out $m/$s; done; for k in 1 5; do python eval.py --in $m $k; done",
    ],
)
def test_what_follows_an_inner_loop_runs_again_when_that_loop_is_resumed(bench, body):
    bench.same(f"for m in ant bee; do {body}; done")
    bench.project.tipc("run", "made.toml", "--out", "run", status=1, env={"TROUBLE": "train.py ant 1"})
    whole = bench.calls()
    bench.project.tipc("run", "made.toml", "--resume", "run", "--ignore-env", "TROUBLE")
    assert bench.calls() == [call for call in whole if "ant" in call]


def test_a_report_after_a_loop_of_servers_depends_on_their_clients(bench):
    bench.imported("for m in a b; do python serve.py $m & sleep 1; python ask.py $m; kill $!; done; python report.py")
    assert tomllib.loads(bench.project.read("made.toml"))["steps"]["report"]["after_matching"] == ["ask"]


def test_a_constant_stays_one_though_a_loop_has_its_value(bench):
    bench.imported("cards=1; for seed in 1; do python t.py $seed --workers 1 --cards $cards --tag=s$seed; done")
    (job,) = bench.project.plan("made.toml", "--set", "seed=2")
    assert job["command"] == "python t.py 2 --workers 1 --cards 1 --tag=s2"


def test_pasted_experiments_fail_alone_and_run_alone(bench):
    block = "python train.py --data {0} >> logs/{0}.txt\npython eval.py --weights out/{0}\n"
    made = bench.same("mkdir logs\n" + "".join(map(block.format, ("ant", "bee", "cat"))))
    assert tomllib.loads(made)["axes"] == {"data": ["ant", "bee", "cat"]}
    shutil.rmtree(bench.project.root / "logs")
    bench.project.tipc("run", "made.toml", "--only", "made:eval:data=cat")
    assert len(bench.calls()) == 2
    bench.project.tipc("run", "made.toml", "--out", "run", status=1, env={"TROUBLE": "--data ant"})
    assert {job: status for job, status in bench.project.statuses().items() if status != "passed"} == {
        "made:train:data=ant": "failed",
        "made:eval:data=ant": "blocked",
    }


def test_branches_run_side_by_side_and_each_in_its_order(bench):
    # Each job waits until the other branch has come as far, so one branch alone would never end.
    bench.project.write("t.py", "touch at$1$2; until [ -e ata$2 -a -e atb$2 ]; do sleep 0.05; done; echo $2 >> $1")
    bench.project.write("merge.py", "cat a b > all")
    bench.imported("for f in a b; do (for n in 1 2 3; do python t.py $f $n; done) & done; wait; python merge.py")
    bench.project.tipc("run", "made.toml", "-j", "4", "--timeout", "60")
    assert bench.project.read("all").split() == ["1", "2", "3"] * 2
    assert len(bench.project.plan("made.toml", "--set", "f=c")) == 4


@pytest.mark.parametrize(
    ("body", "is_serial"),
    [
        ("python t.py $m --device cuda:0 & python t.py $m --device cuda:1 & wait", False),
        ("for s in 1 2; do python t.py $m $s & done; wait; python mean.py $m", False),
        ("echo $m > config; python t.py 1 & python t.py 2 & wait", True),
    ],
)
def test_batches_stay_parallel_unless_they_share_a_file(bench, body, is_serial):
    said = bench.imported(f"for m in {'a b c d e f g' if is_serial else 'a b'}; do {body}; done")
    matrix = tomllib.loads(bench.project.read("made.toml"))
    assert (matrix.get("serial", False), "only `serial` can keep" in said) == (is_serial, is_serial)
    if "cuda" in body:
        assert "lock" in matrix["steps"]["t"]
    if "mean" in body:
        assert matrix["steps"]["mean_2"]["after"] == ["t_2"]


@pytest.mark.parametrize(
    "script",
    [
        "python serve.py &\npython ask.py",
        "python app.py &\nsleep 5\npython ask.py",
        "python train.py &\npython eval.py",
        "for r in 0 1; do RANK=$r python t.py & done\nwait",
    ],
)
def test_programs_that_must_run_at_once_are_refused(bench, script):
    assert "s.sh:1: " in bench.imported(script, status=2)


def test_a_removal_may_fail_where_the_script_lets_it_but_a_training_may_not(bench):
    bench.imported("docker rm old || true\npython train.py || true")
    bench.project.tipc("run", "made.toml", env={"TROUBLE": "old"})
    assert len(bench.calls()) == 2
    bench.project.tipc("run", "made.toml", env={"TROUBLE": "train"}, status=1)


def random_nest(rng, known=(), depth=0):
    lines = []
    for _ in range(rng.randint(1, 3)):
        free = [name for name in "abcde" if name not in known]
        test = known and f"[ ${rng.choice(known)} {rng.choice(['=', '!='])} {rng.choice(['1', '2', 'x'])} ]"
        if depth < 3 and rng.random() < (0.45 if depth else 0.85):
            values = rng.sample(["1", "2", "x", "16", "1.5", "'p q'"], rng.randint(1, 3 if depth < 2 else 2))
            values += [f'"${rng.choice(known)}"'] if known and rng.random() < 0.2 else []
            name = rng.choice(free)
            lines += [f"for {name} in {' '.join(values)}; do", *random_nest(rng, (*known, name), depth + 1), "done"]
            continue
        forms = ['"${0}"', '--{0}="${0}"', '"out/${0}/x"', "--n ${{#{0}}}", '$([ "${0}" = 1 ] && echo --flag{0})']
        words = [rng.choice(forms).format(name) for name in known if rng.random() < 0.7]
        command = f"{rng.choice(['', '', 'SEED=7 '])}python {rng.choice('tuv')}.py {' '.join(words)}"
        test = test and test.replace("[ $", '[ "$').replace(" =", '" =').replace(" !=", '" !=')
        ways = ["{1}", "{1}", "if {0}; then {1}; fi", "{0} && continue; {1}", "if {0}; then {1}; else python w.py; fi"]
        lines.append(rng.choice(ways).format(test, command) if test else command)
        if rng.random() < 0.3:  # the same again, pasted
            lines += [f"{command} --again {number}" for number in range(rng.randint(1, 2))]
        if rng.random() < 0.15:
            lines.append(f"({command} --first; {command} --second) & wait")
    return lines


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIPC_TEST_NESTS", 20))))
def test_random_loop_nests(bench, seed):
    bench.same("\n".join(["python first.py"] * (seed % 2) + random_nest(random.Random(seed)) + ["python last.py"]))


def test_a_server_becomes_a_service_and_no_kill_is_replayed(bench):
    bench.imported("""
        for device in cpu gpu; do
          CUDA_VISIBLE_DEVICES=0 nohup python serve.py $device > $device.log 2>&1 &
          sleep 0.3
          for n in 1 2; do CUDA_VISIBLE_DEVICES=0 python client.py $n; done
          ps ux | grep serve.py | awk '{print $2}' | xargs kill -s 9
        done
        python serve.py last & server=$!
        until docker ping > /dev/null; do sleep 1; done
        python client.py 3; python client.py 4
        kill $server; wait
        python report.py""")
    assert "kill" not in bench.project.read("made.toml")
    bench.project.tipc("run", "made.toml", "--gpus", "5")
    calls = [call.split("|")[2] for call in bench.calls() if "ping" not in call and "last" not in call]
    served = [word for device in ("cpu", "gpu") for word in ("serve.py", "client.py", "client.py")]
    assert calls == [*served, "client.py", "client.py", "report.py"]


@pytest.mark.parametrize(
    "waiting",
    [
        "timeout 60 bash -c 'until curl -f localhost/up; do sleep 1; done'",
        "for i in $(seq 60); do curl -f localhost/up && break; sleep 1; done",
    ],
)
def test_a_loop_that_polls_a_server_says_when_it_is_ready(bench, waiting):
    bench.imported(f"for m in a b; do python serve.py $m &\n{waiting}\npython ask.py $m; kill $!; done")
    steps = tomllib.loads(bench.project.read("made.toml"))["steps"]
    assert (list(steps), steps["serve"]["ready"]) == (["serve", "ask"], "curl -f localhost/up")


def test_loops_in_a_row_are_steps_in_a_row(bench):
    made = bench.same("""
        for lang in en de; do python a.py x/$lang.json; done
        for lang in en fr; do python b.py y/$lang.json; done
        for lang in en fi; do python a.py z/$lang.json; done""")
    matrix = tomllib.loads(made)
    assert (list(matrix["steps"]), list(matrix["axes"])) == (["a", "b", "a_2"], ["lang"])


def test_a_clean_up_runs_after_a_failure(bench):
    bench.imported("trap 'rm scratch' EXIT\ntouch scratch\npython a.py &&\npython b.py")
    bench.project.tipc("run", "made.toml", status=1, env={"TROUBLE": "a.py"})
    assert len(bench.calls()) == 1
    assert not (bench.project.root / "scratch").exists()


def test_the_matrix_holds_no_secret_and_no_path_of_this_machine(bench, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "hunter2hunter2")
    made = bench.same('export PATH=$PWD/bin:$PATH; python a.py --token=$HUB_TOKEN "$PWD/x" ~/y')
    assert [
        text for text in ("hunter2", os.getcwd(), os.environ["PATH"], os.environ["HOME"] + "/") if text in made
    ] == []


def test_it_never_overwrites_unasked(bench):
    bench.project.write("s.sh", "python a.py")
    bench.project.write("m.toml", "mine")
    assert "--force" in bench.project.tipc("import", "-o", "m.toml", "--", "s.sh", status=2).stderr
    bench.project.tipc("import", "-o", "s.sh", "--force", "--", "s.sh", status=2)
    assert (bench.project.read("m.toml"), bench.project.read("s.sh")) == ("mine", "python a.py")


@pytest.mark.parametrize(
    ("name", "arguments", "commands"),
    [("mlperf-sweep.txt", [], 2), ("horovod-sweep.txt", ["8", "train.py", "64", "1", "0", "1", "0"], 1)],
)
def test_the_reference_scripts(tmp_path, name, arguments, commands):
    """They delete and kill, so they run only inside the sandbox of compare-script."""
    shared = REPOSITORY.parent / "shared"
    shutil.copy(shared / "reference" / name, tmp_path / "script.sh")
    tipc = Path(sys.executable).with_name("tipc")
    words = [sys.executable, shared / "conformance/compare-script", "--tipc", tipc, tmp_path, "script.sh", *arguments]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.stdout == f"the same {commands} commands\n", done.stderr
