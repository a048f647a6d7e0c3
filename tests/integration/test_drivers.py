"""Legacy configs beside a driver of our own, which no dialect was written from."""

import json
import os

import pytest
from integration.script_support import Bench
from legacy_configs import config

import tipc

LITE = "lite_train_lite_infer"
CONFIG = "test_tipc/configs/net/train_infer_python.txt"
FUNCTIONS = r"""
value() { sed -n "$1p" "$file" | cut -d: -f2-; }
key() { sed -n "$1p" "$file" | cut -d: -f1; }
by_mode() { value $1 | tr '|' '\n' | sed -n "s/^$mode=//p"; }
status_check() {
  [ $1 = 0 ] && word=successfully || word=failed
  echo -e "\033[33m Run $word with command - $(value 2) - $2!  \033[0m" | tee -a $logs/results_python.log
}
"""
START = """
source test_tipc/common_func.sh
file=$1 mode=$2
logs=./test_tipc/output/$(value 2)/$mode
mkdir -p $logs
"""
FORK = f"""{START}
[ $mode = whole_infer ] && exit
for gpu in $(value 4 | tr '|' ' '); do
  launch=; [ ${{#gpu}} -gt 1 ] && launch="-m paddle.distributed.launch --gpus=$gpu"
  command="$(value 3) $launch $(value 16) $(key 7)=$(by_mode 7) --out=$logs/$gpu --seed=${{FORK_SEED:-1}}"
  eval $command; status_check $? "$command"
  $(value 3) $(value 30) $logs/$gpu > $logs/export_$gpu.log 2>&1; status_check $? export
done
"""
# Another script, which starts just what the dialect of the supplementary driver does.
TWIN = f"""{START}
for gpu in 0; do for amp in True False; do
  $(value 3) $(value 15) use_gpu=True epoch=$(by_mode 7) AMP.use_amp=$amp TRAIN.batch_size=$(by_mode 9)
done; done
"""


@pytest.fixture
def bench(project, tmp_path_factory, monkeypatch):
    project.write("test_tipc/common_func.sh", FUNCTIONS)
    project.write("test_tipc/test_train_inference_python.sh", FORK)
    project.write(CONFIG, config("paddleocr"))
    return Bench(project, tmp_path_factory.mktemp("programs"), monkeypatch)


def commands(project, *arguments, **more):
    return [job["command"] for job in project.plan(*arguments, **more) if job["step"] != "files"]


def test_a_fork_runs_as_its_driver_does_with_no_option(bench):
    wanted, _ = bench.by_bash("test_tipc/test_train_inference_python.sh", CONFIG, LITE)
    bench.project.tipc("run", CONFIG, LITE)
    assert bench.calls() == wanted
    assert len(wanted) == 4


def test_failures_cards_and_resuming_work_on_recorded_jobs(bench):
    project = bench.project
    arguments = ["run", CONFIG, LITE, "--gpus", "6,7", "--python", "python", "--out", "run"]
    done = project.tipc(*arguments, status=1, env={"TROUBLE": "launch"})
    assert "python|-m|paddle.distributed.launch|--gpus=6,7|train.py" in "\n".join(bench.calls())
    statuses = {job.partition(":")[2]: status for job, status in project.statuses().items()}
    assert (statuses["train:gpu=0,1"], statuses["export:gpu=0,1"], statuses["export:gpu=0"]) == (
        "failed",
        "blocked",
        "passed",
    )
    assert "--only test_tipc/configs/net/train_infer_python:train:gpu=0,1" in done.stdout
    results = project.read(f"test_tipc/output/net/{LITE}/results_python.log")
    assert results.count("Run failed with command - net - python -m paddle") == 1
    project.tipc(*arguments, "--resume", "--ignore-env", "TROUBLE")
    assert len(bench.calls()) == 2
    assert len(commands(project, CONFIG, LITE, "--where", "gpu == '0'")) == 2


def test_options_that_a_recording_cannot_honour_say_why(bench):
    project = bench.project
    assert "--edit gpu_list:-1" in project.tipc("plan", CONFIG, LITE, "--cpu", status=2).stderr
    assert "use --edit for '3'" in project.tipc("plan", CONFIG, LITE, "--set", "gpu=3", status=2).stderr
    assert f"did you mean '{LITE}'" in project.tipc("plan", CONFIG, LITE[:-1], status=2).stderr
    assert "name a mode" in project.tipc("plan", CONFIG, status=2).stderr
    assert "starts no program" in project.tipc("plan", CONFIG, "whole_infer", status=2).stderr


def test_a_driver_that_a_recording_cannot_follow_is_refused_with_the_way_out(bench):
    bench.project.write("test_tipc/test_train_inference_python.sh", "python a.py --seed=$(python seed.py)")
    assert "--dialect" in bench.project.tipc("plan", CONFIG, LITE, status=2).stderr
    assert bench.project.plan(CONFIG, LITE, "--dialect", "paddleocr")


def test_a_program_that_is_not_installed_fails_while_a_slip_is_left_out(bench):
    slips = "python a.py\npython null\nlog_path = x\n"
    bench.project.write("test_tipc/test_train_inference_python.sh", slips)
    bench.project.tipc("run", CONFIG, LITE)
    bench.project.write("test_tipc/test_train_inference_python.sh", f"{slips}check_accuracy --strict")
    assert "check_accuracy" in bench.project.tipc("run", CONFIG, LITE, status=1).stdout


def test_edit_and_append_reach_a_driver_and_change_no_file(bench):
    before = bench.files()
    options = ["--driver", "test_tipc/test_train_inference_python.sh", "--edit", "gpu_list:3", "--append", "train=-v"]
    train, _ = commands(bench.project, "test_tipc/configs", LITE, *options)
    assert train.endswith("/3 --seed=1 -v")
    assert bench.files() == before


def test_a_config_as_windows_saves_it_gives_the_same_jobs(bench):
    wanted = commands(bench.project, CONFIG, LITE)
    bench.project.write(CONFIG, config("paddleocr").replace("\n", "\r\n").encode("utf-8-sig"))
    assert commands(bench.project, CONFIG, LITE) == wanted


def test_check_convert_and_the_library_take_every_mode(bench):
    project = bench.project
    assert "0 errors, 0 warnings" in project.tipc("check", "test_tipc/configs").stderr
    project.tipc("convert", CONFIG, "-o", "made.toml")
    matrix = tipc.load(CONFIG)
    assert len(matrix.modes) == 3
    for mode in matrix.modes:
        assert commands(project, "made.toml", mode) == commands(project, CONFIG, mode)
        assert [job.command for job in matrix.plan(mode)][1:] == commands(project, CONFIG, mode)


def test_the_dialect_and_its_ids_are_kept_where_the_driver_agrees(bench):
    project = bench.project
    project.write(
        CONFIG, config("paddleocr-supplementary", {4: ":0", 5: ":True", 12: ":null", 13: ":null", 14: ":null"})
    )
    by_dialect = project.plan(CONFIG, LITE, "--dialect", "paddleocr-supplementary")
    project.write("test_tipc/test_train_inference_python.sh", TWIN)
    assert project.plan(CONFIG, LITE) == by_dialect
    for change in ("export FLAGS_x=1", "rm -rf cache"):
        project.write("test_tipc/test_train_inference_python.sh", change + TWIN)
        assert change.split()[-1][:5] in json.dumps(project.plan(CONFIG, LITE))


def test_a_recording_is_kept_until_something_that_it_read_changes(bench, tmp_path_factory):
    project, broken = bench.project, tmp_path_factory.mktemp("broken") / "bwrap"
    broken.write_text(f'#!/bin/sh\necho >> {broken}.calls\nPATH="{os.environ["PATH"]}" exec bwrap "$@"\n')
    broken.chmod(0o755)

    def is_recorded(**env):
        (calls := broken.with_suffix(".calls")).write_text("")
        project.plan(CONFIG, LITE, env={"PATH": f"{broken.parent}:{os.environ['PATH']}", **env})
        return bool(calls.read_text())

    assert [is_recorded(), is_recorded(), is_recorded(UNRELATED="1"), is_recorded(FORK_SEED="2")] == [1, 0, 0, 1]
    is_recorded()
    for path in (CONFIG, "test_tipc/common_func.sh", "test_tipc/test_train_inference_python.sh"):
        project.write(path, project.read(path) + "\n#\n")
        assert [is_recorded(), is_recorded()] == [True, False]


def test_other_chains_find_their_drivers(bench):
    project = bench.project
    project.write("test_tipc/configs/net/onnx.txt", "===paddle2onnx_params===\nmodel_name:net\n2onnx:paddle2onnx --x\n")
    project.write("test_tipc/test_paddle2onnx.sh", f"{START}\n$(value 3)\n")
    for arguments in (["test_tipc/configs/net/onnx.txt"], ["test_tipc/configs", "paddle2onnx_infer"]):
        assert commands(project, *arguments)[0].endswith("; paddle2onnx --x")


def test_the_benchmark_chain_reports_speed_and_loss(bench):
    project = bench.project
    project.write("train.py", "for n in 1 2 100 200; do echo loss: 0.$n, ips: $n samples/s; done")
    project.write(CONFIG, config("paddleocr", {4: ":0", 60: "===train_benchmark_params==="}))
    project.write(
        "test_tipc/benchmark_train.sh",
        """
        export frame_commit=$(python -c 'import paddle')
        cp $1 test_tipc/benchmark_train.txt
        for epochs in $3; do
          sed -i "7s/:.*/:$2=$epochs/" test_tipc/benchmark_train.txt
          bash test_tipc/test_train_inference_python.sh test_tipc/benchmark_train.txt $2
          python $BENCHMARK_ROOT/scripts/analysis.py --keyword ips: --skip_steps 2 --convergence_key loss:
        done""",
    )
    project.tipc("run", "test_tipc/configs", "benchmark_train", "77", "--out", "run")
    assert "Global.epoch_num=77" in bench.calls()[0]
    assert [line["metrics"] for line in project.finished().values() if line["step"] == "train"] == [
        {"ips": 150, "loss": 0.2}
    ]
    assert not (project.root / "test_tipc/benchmark_train.txt").exists()
