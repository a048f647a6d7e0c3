"""A job that leases cards may not name others."""

import pytest

import tipc
from tipc import Matrix, Step


def plan(step, **keys):
    return list(Matrix(vars={"prefix": "HIP_VISIBLE_DEVICES=1"}, steps={"s": step}, **keys).plan())


@pytest.mark.parametrize(
    "command",
    [
        "CUDA_VISIBLE_DEVICES=0 train",
        "cd x && A='b c' ASCEND_RT_VISIBLE_DEVICES=0,1 train {{ job.gpus }}",
        "export XPU_VISIBLE_DEVICES='2'; train",
        "env -i ROCR_VISIBLE_DEVICES=0 train",
        "A=1 \\\n  CUDA_VISIBLE_DEVICES=0 train",
        "bash -c 'CUDA_VISIBLE_DEVICES=0 train'",
        "for i in 0 1; do CUDA_VISIBLE_DEVICES=$i train; done",
        "case $A in a) CUDA_VISIBLE_DEVICES=0 train;; esac",
        "until CUDA_VISIBLE_DEVICES=0 train; do sleep 1; done",
        "env -u A CUDA_VISIBLE_DEVICES=0 train",
        "{{ prefix | raw }} train",
        "unset CUDA_VISIBLE_DEVICES; train",
        "env -u CUDA_VISIBLE_DEVICES train",
    ],
)
def test_a_command_that_names_cards(command):
    with pytest.raises(tipc.MatrixError, match=r"steps.s.run: this (un)?sets .*job.gpus"):
        plan(Step(command, gpu_count=2))
    assert plan(Step(command))
    assert plan(Step(command, gpus=-1))


@pytest.mark.parametrize(
    "command",
    [
        "CUDA_VISIBLE_DEVICES={{ job.gpus }} train",
        "CUDA_VISIBLE_DEVICES={{ job.gpus.split(',')[1] }} train",
        'HIP_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES" train',
        "for i in ${CUDA_VISIBLE_DEVICES//,/ }; do CUDA_VISIBLE_DEVICES=$i train; done",
        "train && CUDA_VISIBLE_DEVICES= compare && CUDA_VISIBLE_DEVICES='' compare",
        "env | grep CUDA_VISIBLE_DEVICES=4,5  # not CUDA_VISIBLE_DEVICES=0",
        "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES=1 train",
    ],
)
def test_a_command_that_keeps_to_its_cards(command):
    assert plan(Step(command, gpu_count=2))


@pytest.mark.parametrize("name", ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])
def test_variables(name):
    with pytest.raises(tipc.MatrixError, match=f"steps.s.env.{name}: this sets"):
        plan(Step("x", gpus="0", env={name: 0}))
    with pytest.raises(tipc.MatrixError, match=f": env.{name}: this sets"):
        plan(Step("x", gpu_memory="1GB"), env={name: "3"})
    assert plan(Step("x", gpus="0", env={name: "{{ job.gpus }}"}), env={name: "3"})
