"""Sharing, other makers' cards, and what the driver says. The driver here is a stand-in for NVIDIA's library."""

import sys
from types import SimpleNamespace

import pynvml
import pytest
from support import run_steps

import tipc
from tipc import Step
from tipc.execute.accelerators import Accelerator
from tipc.execute.cards import MachineCards

GB = 1 << 30
MEET = "touch at$$; until [ $(ls at* | wc -l) -ge {0} ]; do sleep 0.01; done"


@pytest.fixture
def driver(project, monkeypatch):
    """Card 0 is busy, 1 has memory in use by a hidden process, 2 is idle, and 3 is split in two by MIG.

    Each has 42 GB, of which the driver reserves 2. A card stops answering once there is a file such as `lost2`.
    """

    def handle(number):
        if number in library.unopened:
            raise pynvml.NVMLError(library.unopened[number])
        return number

    def instance(card, place):
        if place not in library.places:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return f"MIG-{card}-{place}"

    def mig_mode(card):
        if card != 3:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return [1, 1]

    def memory(card, version=None):
        if (project.root / f"lost{card}").exists():
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        used = 9 * GB if card == 1 else 0
        if version:
            return pynvml.c_nvmlMemory_v2_t(version, total=42 * GB, reserved=2 * GB, free=40 * GB - used, used=used)
        return pynvml.c_nvmlMemory_t(total=42 * GB, free=40 * GB - used, used=2 * GB + used)

    def processes(card):
        pids = [1] if card == 0 else [int(path.read_text() or 1) for path in project.root.glob(f"on{card}")]
        return [SimpleNamespace(pid=pid, usedGpuMemory=3 * GB) for pid in pids]

    library = SimpleNamespace(
        unopened={},
        modes={},
        places=[0, 2],
        NVMLError=pynvml.NVMLError,
        nvmlMemory_v2=pynvml.nvmlMemory_v2,
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: 4,
        nvmlDeviceGetHandleByIndex=handle,
        nvmlDeviceGetUUID=lambda card: card if isinstance(card, str) else f"GPU-{card}",
        nvmlDeviceGetMigMode=mig_mode,
        nvmlDeviceGetMaxMigDeviceCount=lambda card: 7,
        nvmlDeviceGetMigDeviceHandleByIndex=instance,
        nvmlDeviceGetMemoryInfo=memory,
        nvmlDeviceGetComputeMode=lambda card: library.modes.get(card, pynvml.NVML_COMPUTEMODE_DEFAULT),
        nvmlDeviceGetComputeRunningProcesses=processes,
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    return library


@pytest.mark.parametrize("gpus", ["all", "free", "0,1,2", None])
def test_a_card_that_has_fallen_off_the_bus_is_left_out(driver, monkeypatch, gpus):
    driver.unopened[1] = pynvml.NVML_ERROR_GPU_IS_LOST
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    assert run_steps({"s": Step("true", gpu_count=1)}, gpus=gpus).pool == (("2",) if gpus == "free" else ("0", "2"))
    with pytest.raises(tipc.TipcError, match="card 1 is left out: GPU is lost"):
        run_steps({"s": Step("true", gpu_count=3)}, gpus=gpus)


def test_a_job_that_names_a_card_that_cannot_be_used_is_refused(driver):
    driver.modes[0] = pynvml.NVML_COMPUTEMODE_PROHIBITED
    with pytest.raises(tipc.TipcError, match="card 0 cannot be used"):
        run_steps({"s": Step("true", gpu_count=1)})
    assert run_steps({"s": Step("true")}, gpus="0").ok


def test_cuda_does_not_count_a_card_that_may_not_be_opened(driver, monkeypatch):
    driver.unopened[1] = pynvml.NVML_ERROR_NO_PERMISSION
    steps = {"s": Step("true", gpu_count=1)}
    assert run_steps(steps, gpus="0,1,2").pool == ("0", "GPU-2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert run_steps(steps).pool == ("GPU-2",)


def test_without_a_pool_a_jobs_id_is_cudas_number(driver):
    driver.unopened[0] = pynvml.NVML_ERROR_NO_PERMISSION
    steps = {"s": Step(MEET.format(2), gpus="0", gpu_memory="1GB", timeout=20)}
    assert run_steps(steps, {"n": range(2)}, jobs=2).ok


def test_a_card_that_is_lost_during_a_run_gets_only_the_jobs_that_cannot_do_without_it(driver):
    steps = {
        "one": Step("test $CUDA_VISIBLE_DEVICES = 1 || { touch lost2; false; }", gpu_count=1),
        "two": Step("test ! -e lost2", gpu_count=2, after=["one"], over=[]),
    }
    results = run_steps(steps, {"n": range(8)}, gpus="1,2")
    assert [job.gpus for job in results.failed] == [("2",), ("1", "2")]


def test_a_library_without_the_newer_calls_still_gives_cards(driver):
    del driver.nvmlDeviceGetComputeMode
    driver.nvmlDeviceGetMemoryInfo = lambda card: SimpleNamespace(total=40 * GB, used=0)
    assert run_steps({"s": Step("true", gpu_memory="40GB")}, gpus="free").ok


def test_a_job_with_several_cards_gets_no_mig_instance(driver):
    steps = {"s": Step("true", gpu_count=2)}
    assert {job.gpus for job in run_steps(steps, {"n": range(3)}, gpus="MIG-3-0,MIG-3-2,1,2").jobs} == {("1", "2")}
    with pytest.raises(tipc.TipcError, match="only one MIG instance"):
        run_steps(steps, gpus="free")


@pytest.mark.parametrize(
    ("gpus", "inherited"), [("2,3", None), ("2,GPU-3,MIG-3-2", None), (None, "2,3"), ("free", "2,3")]
)
def test_a_split_card_in_the_pool_stands_for_its_mig_instances(driver, monkeypatch, gpus, inherited):
    if inherited:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", inherited)
    assert run_steps({"s": Step("true", gpu_count=1)}, gpus=gpus).pool == ("2", "MIG-3-0", "MIG-3-2")
    with pytest.raises(tipc.TipcError, match="only one MIG instance"):
        run_steps({"s": Step("true", gpu_count=2)}, gpus=gpus)


def test_without_a_pool_a_split_card_is_its_first_mig_instance_and_must_be_the_only_card(driver):
    assert run_steps({"s": Step("true", gpus="3"), "t": Step("true", gpus="2"), "u": Step("true", gpus="1,2")}).ok
    with pytest.raises(tipc.TipcError, match=r"needs 41\.0 GB on a card, which has 40\.0 GB"):
        run_steps({"s": Step("true", gpus="3", gpu_memory="41GB")})
    with pytest.raises(tipc.TipcError, match="card 3 is split by MIG"):
        run_steps({"s": Step("true", gpus="2,3")})


@pytest.mark.parametrize(("inherited", "is_outside"), [("2,3", False), ("2", True)])
def test_inheriting_a_split_card_allows_its_mig_instances(driver, monkeypatch, inherited, is_outside):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", inherited)
    machine = MachineCards(Accelerator("nvidia"), None)
    assert machine.has_inherited(machine.pool("2,3")) != is_outside


def test_a_split_card_without_instances_is_left_out(driver):
    driver.places.clear()
    with pytest.raises(tipc.TipcError, match="card 3 is left out: it is in MIG mode, and has no instances"):
        run_steps({"s": Step("true", gpu_count=2)}, gpus="2,3")


@pytest.mark.parametrize("size", [None, "80GB"])
def test_a_card_in_exclusive_process_mode_is_not_shared(driver, size):
    driver.modes[2] = pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
    steps = {"s": Step("mkdir held; sleep 0.1; rmdir held", gpu_memory="1GB")}
    assert run_steps(steps, {"n": range(3)}, gpus="2", jobs=3, card_memory=size).ok


def test_all_counts_mig_instances_and_free_leaves_out_cards_in_use(driver, monkeypatch):
    steps = {"s": Step("true", gpu_count=1)}
    assert run_steps(steps, gpus="all").pool == ("0", "1", "2", "MIG-3-0", "MIG-3-2")
    assert run_steps(steps, gpus="free").pool == ("2", "MIG-3-0", "MIG-3-2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-0,1")
    with pytest.raises(tipc.TipcError, match="every card is in use"):
        run_steps(steps, gpus="free")


def test_the_driver_gives_a_cards_size_and_a_jobs_peak_on_it(driver):
    assert run_steps({"s": Step(MEET.format(4), gpu_memory="10GB", timeout=60)}, {"n": range(4)}, gpus="2").ok
    with pytest.raises(tipc.TipcError, match=r"needs 41\.0 GB on a card, which has 40\.0 GB"):
        run_steps({"s": Step("true", gpu_memory="41 GiB")}, gpus="2")
    [job] = run_steps({"s": Step("sleep 2 & echo $! > on2; wait", gpu_count=1)}, gpus="2").jobs
    assert job.peak_gpu_memory == 3 * GB


def test_peak_memory_is_that_of_the_job(project):
    command = f"{sys.executable} -c 'b\"x\" * ({{{{ mb }}}} << 20)' | cat"
    large, small = (job.peak_memory >> 20 for job in run_steps({"s": Step(command)}, {"mb": [200, 0]}).jobs)
    assert small < 100 < 200 < large


def test_the_option_lets_jobs_share_unless_the_size_of_the_cards_is_unknown(project):
    steps = {"s": Step(MEET.format(8), gpus=0, timeout=60)}
    assert run_steps(steps, {"n": range(8)}, gpus="0,1", gpu_memory="20GB", card_memory="80GB").ok
    project.write(
        "m.toml", 'axes.n = [1, 2]\nsteps.s = { gpu_memory = "1GB", run = "mkdir held; sleep 0.1; rmdir held" }'
    )
    assert "--card-memory" in project.tipc("run", "m.toml", "--gpus", "0", "--accelerator", "npu").stderr


@pytest.mark.parametrize(
    ("error", "runs", "status"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory.", 2, "passed"),
        ("$(seq 200000) CUDA out of memory $(seq 200000)", 2, "passed"),
        ("No available memory for the cache blocks", 2, "passed"),
        ("larger than the maximum number of tokens that can be stored in KV cache", 2, "passed"),
        ("all CUDA-capable devices are busy or unavailable", 2, "passed"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", 2, "passed"),
        ("ValueError: shapes", 1, "failed"),
    ],
)
def test_a_job_that_runs_out_of_memory_while_sharing_runs_again_alone_at_no_cost(project, error, runs, status):
    steps = {
        "small": Step("touch here; until [ -e tries ]; do sleep 0.01; done; sleep 0.3; rm here", gpu_memory="1GB"),
        "large": Step(
            f"until [ -e here -o -e tries ]; do sleep 0.01; done; echo >> tries; test ! -e here || ! echo {error}",
            gpu_memory="1GB",
        ),
    }
    job = run_steps(steps, gpus="0", card_memory="8GB", timeout=60).jobs[1]
    assert (job.status, job.attempts, len(project.read("tries"))) == (status, 1, runs)


@pytest.mark.parametrize(("pool", "cards"), [("0", ["0", "0"]), ("0,1", ["1"])])
def test_a_client_that_runs_out_of_memory_gets_all_that_its_service_leaves(project, pool, cards):
    client = "echo $CUDA_VISIBLE_DEVICES >> tries; echo CUDA out of memory; exit 1"
    steps = {
        "server": Step("sleep 60", ready="true", gpu_memory="2GB"),
        "client": Step(client, needs=["server"], gpu_memory="1GB"),
    }
    results = run_steps(steps, gpus=pool, card_memory="8GB")
    assert [job.status for job in results.jobs] == ["passed", "failed"]
    assert project.read("tries").split() == cards


def test_running_out_of_memory_alone_is_a_failure(project):
    steps = {"s": Step("echo >> tries; ! echo CUDA out of memory; exit 1", gpu_memory="1GB")}
    assert not run_steps(steps, gpus="0", card_memory="8GB").ok
    assert project.read("tries") == "\n"


@pytest.mark.parametrize(
    ("inherited", "options", "seen"),
    [
        ({}, {"gpus": "2,3"}, "CUDA=2,3"),
        ({"HIP": "4,5"}, {}, "CUDA=4,5 HIP=4,5"),
        ({"HIP": "0,1,2,3"}, {"gpus": "2,3"}, "CUDA=2,3 HIP=2,3"),
        ({"ROCR": "4,5,6", "HIP": "1,2"}, {}, "CUDA=0,1 HIP=0,1 ROCR=5,6"),
        ({}, {"gpus": "10,9", "accelerator": "npu"}, "ASCEND_RT=9,10 CUDA=9,10"),
        ({"XPU": "6,7"}, {"gpus": "all"}, "CUDA=6,7 XPU=6,7"),
    ],
)
def test_a_lease_sets_the_variables_of_the_accelerator(project, monkeypatch, inherited, options, seen):
    for name, value in inherited.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    command = "echo $CUDA_DEVICE_ORDER $(env | sed -n s/_VISIBLE_DEVICES//p | grep -v NVIDIA | sort)"
    assert run_steps({"s": Step(command, gpu_count=2)}, **options).jobs[0].tail == f"PCI_BUS_ID {seen}"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gpus": 0, "gpu_count": 1}, "keep one of the two"),
        ({"gpu_count": 10**9}, "may ask for 1,024 cards"),
        ({"gpu_memory": "3"}, "is not a size"),
    ],
)
def test_bad_requests_for_cards(project, keys, message):
    with pytest.raises(tipc.MatrixError, match=message):
        run_steps({"s": Step("true", **keys)})
