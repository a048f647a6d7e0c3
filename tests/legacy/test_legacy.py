"""What the drivers do beyond the commands that they start: needs, cards, paths, side steps and results files."""

import os
import re
import sys
from itertools import pairwise

import pytest
from legacy_configs import CONFIGS, config, line_of

import tipc

LITE = "lite_train_lite_infer"
LOGS = f"test_tipc/output/net/{LITE}"
CHAINS = [dialect for dialect in CONFIGS if dialect != "paddleocr-supplementary"]


def load(project, dialect, changes=None, **options):
    return tipc.load(project.write("c.txt", config(dialect, changes)), **options)


def stand_in(project, body=""):
    """An interpreter that notes its folder and arguments, and then runs `body`."""
    probe = f'[[ $2 != *sys.base_prefix* ]] || exec {sys.executable} -S "$@"'  # tipc asks for the packages
    note = f'echo "${{PWD#{project.root}}} $*" | tee -a {project.root}/calls'
    path = project.write("python", f"#!/bin/bash\n{probe}\n{note}\n{body}\n")
    path.chmod(0o755)
    (project.root / "deploy").mkdir(exist_ok=True)
    return {"python": str(path)}


def test_a_third_of_48_jobs_fail_and_everything_says_so(project):
    project.write("matrix.txt", config("paddleocr-supplementary"))
    trainer = 'import sys\nprint("training")\nsys.exit("no such head" if "model_type=medium" in sys.argv else 0)'
    project.write("train.py", trainer)
    project.write("paddle/distributed/launch.py", 'import runpy\nrunpy.run_path("train.py")')
    project.write("paddle/__init__.py", "")
    done = project.tipc("run", "matrix.txt", LITE, "--python", sys.executable, "--out", "run", status=1)
    jobs = project.finished().values()
    assert len(jobs) == 48
    assert all((job["status"] == "failed") == (job["params"]["model_type"] == "medium") for job in jobs)
    assert sum(job["exit_code"] == 1 for job in jobs) == 16
    assert all(project.read(f"run/{job['log']}").startswith("training") for job in jobs)
    assert project.read("test_tipc/extra_output/results_python.log").splitlines() == [
        f"\x1b[33m Run {'failed' if job['exit_code'] else 'successfully'} with command - {job['command']}!  \x1b[0m"
        for job in jobs
    ]
    assert "no such head" in done.stdout
    assert "have model_type=medium" in done.stdout


def test_a_missing_interpreter_is_found_before_anything_runs(project):
    project.write("c.txt", config("paddleocr", {3: ":python3.0"}))
    assert re.search(r"c.txt:3: .*'python3.0'.*--python", project.tipc("run", "c.txt", LITE, status=2).stderr)
    assert not (project.root / "test_tipc").exists()


@pytest.mark.parametrize(("shim_status", "status"), [(127, 2), (0, 0)])
def test_an_interpreter_that_pyenv_has_not_switched_on_counts_as_missing(project, shim_status, status):
    project.write("c.txt", config("paddleocr", {3: ":python3.0"}))
    project.write("shims/python3.0", f"#!/bin/sh\nexit {shim_status}").chmod(0o755)
    done = project.tipc("run", "c.txt", LITE, status=status, env={"PATH": f"{project.root}/shims:{os.environ['PATH']}"})
    assert ("--python" in done.stderr) == bool(status)


@pytest.mark.parametrize("dialect", CHAINS)
def test_which_jobs_need_which_and_which_get_a_card(project, dialect):
    gpus = "3" if dialect == "paddlerec" else "3,4"
    jobs = list(load(project, dialect, {4: f":{gpus}"}).plan(LITE))
    step_of = {job.id: job.step for job in jobs}
    found = {job.step: ([step_of[need] for need in job.needs], job.env["CUDA_VISIBLE_DEVICES"]) for job in jobs}
    assert found == {
        "train": ([], gpus),
        "eval": (["train"], "3"),
        "export": (["train"], "3"),
        "infer_gpu": (["export"], "3"),
        **({} if dialect == "paddlegan" else {"infer_cpu": (["export"], "")}),
    }


def test_after_training_on_the_cpu_only_gpu_inference_gets_a_card(project):
    jobs = load(project, "paddleocr", {4: ":-1", 5: ":False"}).plan(LITE)
    assert {job.step for job in jobs if job.env["CUDA_VISIBLE_DEVICES"]} == {"infer_gpu"}


@pytest.mark.parametrize("dialect", CHAINS)
def test_gpu_id_is_the_card_of_whole_infer(project, dialect):
    project.write("c.txt", config(dialect))
    jobs = project.plan("c.txt", "whole_infer", "5")
    assert {job["env"]["CUDA_VISIBLE_DEVICES"] for job in jobs if not job["step"].endswith("cpu")} == {"5"}


@pytest.mark.parametrize("dialect", CONFIGS)
def test_cpu_leaves_no_card_and_no_gpu_flag(project, dialect):
    matrix = load(project, dialect, cpu=True)
    jobs = [job for mode in matrix.modes for job in matrix.plan(mode)]
    assert {job.env["CUDA_VISIBLE_DEVICES"] for job in jobs} == {""}
    assert not [job.command for job in jobs if re.search(r"gpu=True|=gpu|launch", job.command)]
    assert dialect not in CHAINS or {"infer_cpu", "infer_pretrained_cpu"} <= {job.step for job in jobs}


def test_cpu_also_reaches_a_device_inside_the_command_and_the_exporter(project):
    assert (
        "--device cpu " in next(load(project, "paddleseg", {16: ":train.py --device gpu"}, cpu=True).plan(LITE)).command
    )
    assert "Global.device=cpu" in list(load(project, "paddleclas", cpu=True).plan(LITE, steps="export"))[-1].command


OUT = "norm_train_gpus_0_autocast_fp32"
GPU = "python_infer_gpu_{}usetrt_False_precision_{}_batchsize_1"
CPU = "python_infer_cpu_gpus_0_usemkldnn_False_threads_4_precision_fp32_batchsize_1"


@pytest.mark.parametrize(
    ("dialect", "ending", "logs"),
    [
        ("paddleocr", r" - \S+\.log ", [OUT, f"{OUT}_nodes_1_eval", CPU]),
        ("paddleclas", r" - /\S+\.log ! ", [f"{OUT}_nodes_1", GPU.format("gpus_0_", "False")]),
        ("paddledetection", r" - \S+\.log ", [f"{OUT}_nodes_1", "python_infer_gpu_gpus_0_mode_paddle_batchsize_1"]),
        ("paddleseg", r" - \S+\.log ", [f"{OUT}_nodes_1_export", GPU.format("gpu_0_", "fp32")]),
        ("paddlevideo", r" - \S+\.log ", [f"{OUT}_nodes_1", CPU]),
        ("paddlegan", r" - \S+\.log ", [OUT, "python_infer_gpu_usetrt_null_precision_null_batchsize_null"]),
        ("paddlerec", r" - \S+\.log!  ", [f"{OUT}_nodes_1.log", GPU.format("gpus_True_", "fp32")]),
        ("paddle-models", "!  ", ["norm_train_gpus_0_autocast_False_nodes_1_eval", "python_infer_cpu_batchsize_1"]),
    ],
)
def test_results_file_and_logs_are_where_the_driver_puts_them(project, dialect, ending, logs):
    results = "results.log" if dialect == "paddlerec" else "results_python.log"
    jobs = tipc.run(load(project, dialect, {4: ":0"}, set=stand_in(project)), LITE).jobs
    for job, line in zip(jobs, project.read(f"{LOGS}/{results}").splitlines(), strict=True):
        assert re.fullmatch(
            f"\x1b\\[33m Run successfully with command - net - {re.escape(job.command)}{ending}\x1b\\[0m", line
        )
    for log in logs:
        assert ".py" in project.read(f"{LOGS}/{log}.log")


@pytest.mark.parametrize("dialect", CHAINS)
def test_failed_training_blocks_the_rest(project, dialect):
    results = tipc.run(load(project, dialect, set=stand_in(project, "exit 3")), LITE)
    assert {(job.step == "train", job.status) for job in results.jobs} == {(True, "failed"), (False, "blocked")}


@pytest.mark.parametrize("evaluated", [True, False])
def test_paddleseg_uses_the_best_model_only_where_training_made_one(project, evaluated):
    out = f"./{LOGS}/norm_train_gpus_0_autocast_fp32"
    body = f"mkdir -p {out}/best_model; touch {out}/best_model/model.pdparams" if evaluated else ""
    tipc.run(load(project, "paddleseg", {4: ":0"}, set=stand_in(project, body)), LITE, steps="export")
    assert f"--model_path={out}/{'best_model' if evaluated else 'iter_2'}/model.pdparams " in project.read("calls")


@pytest.mark.parametrize(("dialect", "suffix"), [("paddleseg", "/$("), ("paddlerec", "_nodes_1.log/1")])
def test_slim_trainers_start_from_the_latest_normal_training_so_the_file_is_serial(project, dialect, suffix):
    def sources(trainers):
        matrix = load(project, dialect, {4: ":0", 6: ":fp32|amp", 15: f":{trainers}"})
        jobs = matrix.plan(LITE, where="trainer == 'pact_train'", steps="train")
        return matrix.serial, [
            re.findall(rf"path=\S+norm_train_gpus_0_autocast_([a-z0-9]+){re.escape(suffix)}", job.command)
            for job in jobs
            if job.params["trainer"] == "pact_train"
        ]

    assert sources("norm_train|pact_train") == (True, [["fp32"], ["amp"]])
    assert sources("pact_train|norm_train") == (True, [[], ["fp32"]])
    assert sources("pact_train") == (False, [[], []])


def test_paddlegan_finds_its_checkpoint_by_glob_and_is_deterministic(project):
    out = f"./{LOGS}/norm_train_gpus_0_autocast_fp32"
    body = f"mkdir -p {out}/net-1; touch {out}/net-1/7_checkpoint.pdparams; test $FLAGS_cudnn_deterministic = True"
    assert tipc.run(load(project, "paddlegan", {4: ":0"}, set=stand_in(project, body)), LITE).ok
    assert f" {out}/net-1/7_checkpoint.pdparams --output_dir {out}\n" in project.read("calls")


def test_paddleclas_links_the_quantised_model_and_infers_from_deploy(project):
    matrix = load(project, "paddleclas", set=stand_in(project, "mkdir -p net_infer/quant_post_static_model"))
    assert tipc.run(matrix, "whole_infer").ok
    assert tipc.run(matrix, "whole_infer").ok
    assert str((project.root / "net_infer/quant_post_static_model/inference.pdmodel").readlink()) == "model.pdmodel"
    assert "\n/deploy infer.py" in project.read("calls")


def test_a_side_step_never_hides_a_failure(project):
    python = stand_in(project, "[[ $1 = train.py || $1 = eval.py ]]")
    for dialect, mode in (("paddleclas", "whole_infer"), ("paddledetection", LITE)):
        script = {34 if dialect == "paddleclas" else 30: ":export.py && true"}
        [failed] = tipc.run(load(project, dialect, {4: ":0", **script}, set=python), mode).failed
        assert failed.step.startswith("export")


def test_paddledetection_copies_the_export_and_limits_training(project):
    out = f"{LOGS}/norm_train_gpus_0_autocast_fp32"
    python = stand_in(project, f"mkdir -p {out}/net/folder; touch {out}/net/model.pdmodel")
    matrix = load(project, "paddledetection", {4: ":0", 35: "export_onnx:null"}, set=python)
    results = tipc.run(matrix, LITE)
    assert results.ok
    assert [job.step for job in results.jobs][:4] == ["train", "eval", "export_onnx", "export"]
    assert (project.root / out / "model.pdmodel").exists()
    assert matrix.steps["train"].timeout == 300


def test_paddlerec_refuses_several_cards_in_training_only(project):
    matrix = load(project, "paddlerec", {4: ":0,1"})
    with pytest.raises(tipc.MatrixError, match=r"c.txt:4: .*several cards"):
        matrix.plan(LITE)
    assert list(matrix.plan("whole_infer"))


def test_whole_infer_takes_each_model_in_turn_and_exports_those_that_need_it(project):
    jobs = load(
        project,
        "paddleocr",
        {37: ":a|b", 38: ":null|export.py", 39: ":False|True", 41: ":False", 43: ":1", 46: ":fp32|int8"},
    ).plan("whole_infer")
    assert [(job.params["model"], job.params.get("precision") or job.command[:17]) for job in jobs] == [
        ("a", "true"), ("a", "fp32"), ("a", "int8"), ("b", "python3 export.py"), ("b", "int8"),
    ]  # fmt: skip


def test_a_model_that_needs_no_export_gets_no_results_line_for_one(project):
    assert tipc.run(load(project, "paddleocr", {37: ":a|b", 38: ":null"}, set=stand_in(project)), "whole_infer").ok
    lines = project.read("test_tipc/output/net/whole_infer/results_python.log").splitlines()
    assert ["infer.py" in line for line in lines] == [True] * 6


def test_keys_and_separators_of_ones_own_are_fine(project):
    changes = {14: "## trainers", 48: "null:null", 50: "--rec_image_shape:3,48,320"}
    assert "--rec_image_shape=3,48,320" in list(load(project, "paddleocr", changes).plan(LITE))[-1].command


def test_to_static_adds_its_option_to_the_normal_trainer(project):
    changes = {15: ":to_static_train", 52: "===to_static_train_benchmark_params===", 53: "to_static_train:static=1"}
    assert next(load(project, "paddleocr", changes).plan(LITE)).command.startswith("python3 train.py -o static=1 ")


def test_launches_get_their_own_log_folder_and_take_turns_on_fixed_ports(project):
    python = stand_in(project, 'echo "$PADDLE_LOG_DIR" >> folders; mkdir busy && sleep 0.05 && rmdir busy')
    changes = {4: ":a,b;0|a,b;1|a,b;2", 5: ":True|True|True"}
    assert tipc.run(load(project, "paddleocr", changes, set=python), LITE, steps="train", jobs=3).ok
    assert len(set(project.read("folders").split())) == 3


def test_set_counts_as_if_the_file_said_so(project):
    assert list(load(project, "paddleocr", set={"amp": "amp"}).plan(LITE)) == list(
        load(project, "paddleocr", {6: ":amp"}).plan(LITE)
    )


def test_sections_at_the_end_may_be_absent(project):
    lines = config("paddleclas").splitlines()
    for end, steps in ((22, {"train"}), (26, {"train", "eval"})):
        assert {job.step for job in tipc.load(project.write("c.txt", "\n".join(lines[:end]))).plan(LITE)} == steps


def test_an_unclear_dialect_lists_the_candidates(project):
    project.write(
        "c.txt", re.sub(r"Global\.|Train\.loader\.|rec_|det_", "my_", config("paddleocr", {44: "--batchsize:1"}))
    )
    message = project.tipc("plan", "c.txt", LITE, status=2).stderr
    assert re.search("--dialect from paddleclas, paddleocr, ", message)
    assert project.plan("c.txt", LITE, "--dialect", "paddleocr")
    assert "did you mean 'paddleocr'" in project.tipc("plan", "c.txt", LITE, "--dialect", "padleocr", status=2).stderr


@pytest.fixture
def suite(project):
    for name in ("b/two", "a/one"):
        project.write(f"configs/{name}.txt", config("paddleocr", {2: f":{name[2:]}", 39: ":Fasle", 49: ":./log"}))
    project.write("configs/a/serving.txt", "===serving_params===\nmodel_name:one\npython:python3\n")
    project.write("configs/labels.txt", b"caf\xe9\n" * 2_100_000)
    project.write("configs/a/model.yml", "layers: 3")
    return project


def test_a_folder_runs_as_a_suite_with_notes_and_few_warnings(suite):
    done = suite.tipc("plan", "configs", LITE)
    assert list(dict.fromkeys(re.findall(r"^(configs/.*?):", done.stdout, re.MULTILINE))) == [
        "configs/a/one",
        "configs/b/two",
    ]
    assert "(the serving chain): configs/a/serving.txt" in done.stderr
    assert "(not a matrix): configs/labels.txt" in done.stderr
    assert (done.stderr.count("warning:"), "2 more warnings" in done.stderr) == (2, True)
    assert "serving chain is not supported" in suite.tipc("run", "configs/a/serving.txt", LITE, status=2).stderr


def test_check_warns_and_strict_fails(suite):
    assert "configs/a/one.txt:39: warning: `Fasle`" in suite.tipc("check", "configs").stdout
    suite.tipc("check", "configs", "--strict", status=1)


def test_a_broken_config_stops_a_suite_unless_told_otherwise(suite):
    suite.write("configs/c.txt", config("paddleocr", {4: ":0:"}))
    assert "configs/c.txt:4" in suite.tipc("plan", "configs", LITE, status=2).stderr
    suite.write("configs/d.txt", config("paddlerec", {4: ":0,1"}))
    notes = suite.tipc("plan", "configs", LITE, "--skip-broken").stderr
    assert re.findall(r"passed over (\S+:4):", notes) == ["configs/c.txt:4", "configs/d.txt:4"]


def test_prepare_runs_before_each_file_and_files_take_turns(suite):
    suite.write("test_tipc/prepare.sh", 'echo "prepare $1 $2" >> calls')
    suite.tipc("run", "configs", LITE, "--prepare", "--cpu", "-j", "4", "--python", stand_in(suite)["python"])
    calls = suite.read("calls").splitlines()
    assert [calls[0], calls[6]] == [f"prepare configs/{name}.txt {LITE}" for name in ("a/one", "b/two")]
    assert all("/one/" in call for call in calls[1:6])
    assert all("/two/" in call for call in calls[7:])


def test_resuming_prepares_a_config_again_since_another_has_replaced_its_data(suite):
    suite.write("test_tipc/prepare.sh", 'echo "prepare $1" >> calls')
    python = stand_in(suite, "[[ $* != */one/* ]] || ! mkdir tried")["python"]
    suite.tipc("run", "configs", LITE, "--prepare", "--cpu", "--python", python, "--out", "run", status=1)
    suite.new_words("calls")
    suite.tipc("run", "configs", LITE, "--resume", "run")
    calls = suite.new_words("calls")
    assert calls[:2] == ["prepare", "configs/a/one.txt"]
    assert "configs/b/two.txt" not in calls


@pytest.mark.parametrize("dialect", ["paddleseg", "paddlerec"])
def test_slim_trainers_need_the_training_that_they_read(project, dialect):
    def needs(trainers):
        matrix = load(project, dialect, {4: ":-1|0", 6: ":fp32|amp", 15: f":{trainers}"})
        jobs = {job.id: job for job in matrix.plan(LITE, steps="train")}
        short = {
            name: ":".join(str(job.params[key]) for key in ("gpu", "amp", "trainer")) for name, job in jobs.items()
        }
        for shard in (1, 2, 3):
            ids = {job.id for job in matrix.plan(LITE, shard=(shard, 3))}
            assert all(ids.issuperset(job.needs) for job in jobs.values() if job.id in ids)
        return {short[name]: short[need] for name, job in jobs.items() for need in job.needs}

    cells = ["-1:fp32", "-1:amp", "0:fp32", "0:amp"]
    assert needs("norm_train|fpgm_train") == {f"{cell}:fpgm_train": f"{cell}:norm_train" for cell in cells}
    assert needs("pact_train|norm_train") == {f"{b}:pact_train": f"{a}:norm_train" for a, b in pairwise(cells)}


@pytest.mark.parametrize(
    ("dialect", "ignored"),
    [("paddleocr", ["fp16", "bf16"]), ("paddlegan", ["amp", "bf16"]), ("paddleclas", ["bf16"]), ("paddleseg", [])],
)
def test_an_amp_value_that_the_driver_ignores_gets_a_warning(project, dialect, ignored):
    warnings = load(project, dialect, {6: ":null|fp32|amp|fp16|bf16"})._spec.origin.warnings
    assert re.findall(r":6: warning: the driver ignores `(\w+)`", "\n".join(map(str, warnings))) == ignored


@pytest.mark.parametrize(
    "rest", [[], ["null:null"] * 5 + ["--model_path:", "null:null", "--benchmark:True"], ["##"] * 11]
)
def test_without_inference_its_lines_do_not_matter(project, rest):
    lines = [*config("paddleocr").splitlines()[: line_of("paddleocr", "inference") - 1], "inference:null", *rest]
    matrix = tipc.load(project.write("c.txt", "\n".join(lines)))
    assert {job.step for job in matrix.plan(LITE)} == {"train", "eval", "export"}
