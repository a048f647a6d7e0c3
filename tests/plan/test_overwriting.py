"""Jobs may name one output only where no job could read the wrong one."""

import pytest
from support import outcomes

import tipc
from tipc import Matrix, Step

WRITE = Step("echo {{ m }} > model", creates="model")
CHECK = Step("grep -x {{ m }} model", needs=["write"])
FIRST = Step("echo 1 > model", creates="model", over=[])
READ = Step("grep 1 model", needs=["first"], over=["m"])


def matrix(steps, name="m", **keys):
    return Matrix(name, axes={"m": ["a", "b"]}, steps=steps, **keys)


def second(**keys):
    return Step("echo 2 > model", creates="model", **keys)


@pytest.mark.parametrize(
    ("steps", "serial"),
    [
        ({"write": WRITE, "check": CHECK}, False),
        ({"write": WRITE, "gate": Step("cat model", after=["write"])}, True),
        ({"first": FIRST, "read": READ, "second": second(over=[])}, False),
        ({"first": FIRST, "read": READ, "second": second(needs=["first"])}, False),
        ({"first": FIRST, "second": second(needs=["first"]), "read": READ}, True),
        ({"first": FIRST, "tune": Step("echo {{ m }} >> model", needs=["first"], over=["m"], creates="model")}, True),
        ({"write": Step("echo {{ m }} > t.xml", junit="t.xml"), "check": Step("cat t.xml", needs=["write"])}, False),
    ],
)
def test_a_job_that_could_read_the_wrong_one_is_refused(project, steps, serial):
    with pytest.raises(tipc.MatrixError, match="could read the wrong one"):
        tipc.run(matrix(steps, serial=serial))
    assert not (project.root / "model").exists()


@pytest.mark.parametrize(
    ("steps", "serial"),
    [
        ({"write": WRITE}, False),
        ({"write": WRITE, "clean": Step("rm model", after=["write"], always=True)}, False),
        ({"write": WRITE, "check": CHECK}, True),
        ({"first": FIRST, "read": READ, "second": second(over=[])}, True),
        (
            {
                "first": FIRST,
                "read": READ,
                "second": second(after=["read"]),
                "last": Step("grep 2 model", needs=["second"]),
            },
            False,
        ),
        ({"write": WRITE, "check": CHECK, "second": second(needs=["write"])}, True),
    ],
)
def test_order_or_the_lack_of_a_reader_makes_it_safe(project, steps, serial):
    assert set(outcomes(tipc.run(matrix(steps, serial=serial), jobs=2)).values()) == {"passed"}


def test_files_need_one_lock_unless_they_make_the_same(project):
    def pair(command, **keys):
        steps = {
            "first": Step(command, creates="model", over=[]),
            "read": Step("test -e model", needs=["first"], over=["m"]),
        }
        return [matrix(steps, name, **keys) for name in "xy"]

    with pytest.raises(tipc.MatrixError, match="one `lock`"):
        tipc.run(pair("echo {{ name }} > model"))
    assert tipc.run(pair("echo {{ name }} > model", lock="model"), jobs=2).ok
    assert tipc.run(pair("date > model"), jobs=2).ok
