"""The files that go wrong with the bash drivers, and the real configs, both of which lie beside the checkout."""

import re
import statistics

import pytest
from support import REPOSITORY

SHARED = REPOSITORY.parent / "shared"
LITE = "lite_train_lite_infer"


def commands(project, name):
    return [job["command"] for job in project.plan(SHARED / "inputs" / name, LITE)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing-line.txt", ":11: a line is missing: expected the flag for checkpoints"),
        ("full-width-comma.txt", ":4: '\uff0c'"),
        ("trailing-colon.txt", ":4: '0:' is not a GPU list"),
        ("serving-chain.txt", ":1: the serving chain is not supported"),
    ],
)
def test_faulty_inputs_are_refused_by_run_and_listed_by_check(project, name, message):
    assert name + message in project.tipc("run", SHARED / "inputs" / name, LITE, status=2).stderr
    assert name + message in project.tipc("check", SHARED / "inputs" / name, status=1).stdout


def test_sound_inputs_get_the_right_commands(project):
    assert len(commands(project, "clean.txt")) == 16
    assert commands(project, "windows.txt") == commands(project, "clean.txt")
    assert "=https://example.org:8443/tiny.pdparams " in commands(project, "url-value.txt")[0]
    assert " --ips=10.0.0.1,10.0.0.2 --gpus=0,1 " in commands(project, "short-addresses.txt")[0]
    assert "batch_size" not in commands(project, "plain-batch-size.txt")[0]
    assert "plain-batch-size.txt:9: warning" in project.tipc("check", SHARED / "inputs/plain-batch-size.txt").stdout
    assert project.plan(SHARED / "inputs/card-one.txt", LITE)[0]["env"]["CUDA_VISIBLE_DEVICES"] == "1"


def test_check_finds_the_known_faults_of_the_real_configs(project):
    found = project.tipc("check", SHARED / "conformance/configs", status=1).stdout.splitlines()
    [error] = [line for line in found if ": warning: " not in line]
    assert re.search(r"ampO2_ultra__train_infer_python.txt:17: a line is missing: expected `pact_train:`", error)
    assert any(":39: warning: `Fasle`" in line for line in found)


def test_paddleocr_s_conversions_are_short(project):
    folder = SHARED / "conformance/configs/paddleocr"
    project.tipc("convert", folder, "-o", "made", status=2)  # for the one broken config
    lengths = [(path, folder / f"{path.stem}.txt") for path in (project.root / "made").iterdir()]
    ratios = [len(made.read_text().splitlines()) / len(config.read_text().splitlines()) for made, config in lengths]
    assert statistics.median(ratios) <= 1.6
