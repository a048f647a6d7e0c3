import dataclasses
import random

import pytest
from legacy_configs import CONFIGS, config, line_of

import tipc
from tipc.matrix.toml_writer import to_toml

CHOICES = {
    "gpu_list": ["0", "-1|0", "1|2,3", "a,b;0,1|0"],
    "trainer": ["pact_train", "norm_train|pact_train|fpgm_train", "fpgm_train|norm_train"],
    "auto_cast": ["null", "amp|fp32", "fp16|null"],
    "mkldnn": ["True|False", "null", "null|True"],
    "precision": ["fp32|fp16|int8", "int8"],
    "tensorrt": ["True|False"],
    "threads": ["01|1", "1.50|2", "1e-4"],
    "infer_model": ["a/x|b/y", "null"],
    "infer_export": ["null", "null|e.py -o"],
    "infer_quant": ["True", "False|True"],
    "model_type": ["null", "'a b'|$HOME|{{c}}", "default|by"],
    "model_name": ["PP-net++", "dino_r50_4scale_1x_coco", "GeneralRecognition"],
    "norm_train": ["t.py --shape=\"3,32\" '{{ x }}' \\\\d 中文", "t.py # note"],
}


def varied(dialect, rng):
    changes = {}
    for number, line in enumerate(config(dialect).splitlines(), 1):
        for ending, values in CHOICES.items():
            if (
                line.partition(":")[0].endswith(ending)
                and rng.random() < 0.5
                and (ending != "model_name" or number == 2)
            ):
                changes[number] = f":{rng.choice(values)}"
    if dialect == "paddlerec":
        changes[4] = ":-1|0|a,b;0,1"
    return config(dialect, changes)


@pytest.mark.parametrize("dialect", CONFIGS)
@pytest.mark.parametrize("seed", range(10))
def test_converting_keeps_the_plan(project, dialect, seed):
    legacy = tipc.load(project.write("c.txt", varied(dialect, random.Random(seed))), cpu=seed == 0)
    converted = tipc.load(project.write("c.toml", to_toml(legacy._spec).encode()))
    assert converted.modes == legacy.modes
    for mode in legacy.modes:
        assert [dataclasses.replace(job, source="c.txt") for job in converted.plan(mode)] == list(legacy.plan(mode))


@pytest.mark.parametrize("dialect", CONFIGS)
def test_no_value_is_lost(project, dialect):
    lines = config(dialect, {60: "===train_benchmark_params===", 61: "fp_items:fp32"}).splitlines()
    for index, line in enumerate(lines):
        if ":" in line and not line.startswith(("gpu_list", "python")):
            changed = [*lines[:index], f"{line.partition(':')[0]}:unique_word", *lines[index + 1 :]]
            try:
                matrix = tipc.load(project.write("c.txt", "\n".join(changed)))
            except tipc.errors.NoJobs:
                continue
            assert "unique_word" in to_toml(matrix._spec), line


def test_conditions_that_cannot_fire_are_left_out(project):
    project.write("c.txt", config("paddleocr", {4: ":0", 5: ":True"}))
    assert "when" not in project.tipc("convert", "c.txt").stdout
    project.write("c.txt", config("paddleocr", {line_of("paddleocr", "--precision"): ":fp32|fp16"}))
    assert "when = \"precision != 'fp16'\"" in project.tipc("convert", "c.txt").stdout


def test_it_never_overwrites_unasked(project):
    project.write("c.txt", config("paddleocr"))
    project.write("c.toml", "mine")
    assert "--force" in project.tipc("convert", "c.txt", "-o", "c.toml", status=2).stderr
    assert project.read("c.toml") == "mine"
    project.tipc("convert", "c.txt", "-o", "c.txt", "--force", status=2)
    project.tipc("convert", "c.txt", "-o", "c.toml", "--force")
    assert project.read("c.toml") == project.tipc("convert", "c.txt").stdout


def test_a_dash_stands_for_standard_output(project):
    project.write("c.txt", config("paddleocr"))
    assert project.tipc("convert", "c.txt", "-o", "-").stdout == project.tipc("convert", "c.txt").stdout
    assert not (project.root / "-").exists()


def test_folders_keep_their_layout_and_a_converted_file_takes_over(project):
    for name in ("a/train.txt", "b/c/train.txt"):
        project.write(f"configs/{name}", config("paddleocr"))
    project.write("configs/notes.txt", "hello")
    project.tipc("convert", "configs/a/train.txt", "configs/b/c/train.txt", "-o", "flat", status=2)
    assert not (project.root / "flat").exists()
    project.tipc("convert", "configs", "-o", "configs")
    sources = {job["source"] for job in project.plan("configs", "whole_infer")}
    assert sources == {"configs/a/train.toml", "configs/b/c/train.toml"}


def test_inference_is_written_once_for_each_device_and_null_lines_are_left_out(project):
    text = to_toml(tipc.load(project.write("c.txt", config("paddleocr")))._spec)
    assert (text.count("--use_gpu=True"), text.count("--use_gpu=False"), text.count(":null")) == (1, 1, 0)
