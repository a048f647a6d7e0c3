"""Jobs that the tests of every executor use, and ways to look at them."""

import pytest

# Leaves a process that only the inherited limit gives away, one that only the variable does, and one that is deaf.
FAMILY = """
(env -i setsid sleep 600 & echo $! > "$1.pids")
(ulimit -S -R unlimited; setsid sleep 600 & echo $! >> "$1.pids")
(trap '' TERM; exec sleep 600) &
echo $! $$ >> "$1.pids"
echo > "$1.ready"
trap 'echo asked to end; exit 1' TERM
wait
"""
# `hold.sh N`: says where it runs, and stays until the test lets go.
HOLD = """
echo $$ > "$1.pid"
echo "$(hostname) $CUDA_VISIBLE_DEVICES" >> "$1.places"
until [ -e release ]; do sleep 0.2; done
"""


def parameters(*engines):
    """Each engine's tests run one at a time, beside those of the others."""
    groups = {"allocation": "slurm"}
    return [pytest.param(name, marks=pytest.mark.xdist_group(groups.get(name, name))) for name in engines]


def on(*engines):
    return pytest.mark.parametrize("engine", parameters(*engines), indirect=True)


def log_of(project, job_id):
    return project.read(f"run/{project.finished()[job_id]['log']}")


def family_of(project, name):
    project.wait_for_line(f"{name}.ready")
    return project.read(f"{name}.pids").split()


def holders(count, gpus="0"):
    return f'axes.n = {list(range(count))}\nsteps.hold = {{ gpus = "{gpus}", run = "bash hold.sh {{{{ n }}}}" }}\n'


def await_places(project, count):
    return [tuple(project.wait_for_line(f"{n}.places").split()) for n in range(count)]


def finish(process, status):
    stdout, stderr = process.communicate(timeout=150)
    assert process.returncode == status and "Traceback" not in stderr, stdout + stderr
    return stdout + stderr
