"""A result comes back from its line in the journal as it was."""

import json
from dataclasses import MISSING, asdict, fields

import pytest
from journals import AWKWARD, job

from tipc.model.job import Group
from tipc.model.key import Key
from tipc.model.results import Case, FailedAttempt, JobResult, Stack
from tipc.model.values import TypedFloat
from tipc.store.journal_reader import entry_of
from tipc.store.result_lines import decode, finished_line

FOLLOWS = (AWKWARD, Group("m", "train"), Group("m"))
TEXTS = "id source step command cwd log reason blocked_by tail node rerun created reference compared stored"
FULL = JobResult(
    **{name: name + AWKWARD for name in (*TEXTS.split(), "reused_from")},
    **dict.fromkeys(("allow_failure", "reused", "lacks_reference", "unexpected_pass"), True),
    **{name: (name, AWKWARD) for name in ("gpus", "warnings", "agreed")},
    better={AWKWARD: "lower"},
    key=Key("a", "b", "c d"),
    time_limit=1.5,
    params={"text": AWKWARD, "flag": False, "count": 3, "version": TypedFloat("3.10")},
    status="passed",
    exit_code=0,
    attempts=2,
    seconds=1e-05,
    position=7,
    started=1798281984.9083703,
    peak_memory=5,
    peak_gpu_memory=0,
    metrics={AWKWARD: 0.25, "loss": None},
    tolerances={"loss": "5%"},
    resolutions={"ms": 0.01},
    units={"ms": "ms"},
    samples={"loss": [1.0, None]},
    curves={AWKWARD: 60},
    tests=(Case(AWKWARD, "suite", "failed", 0.5, "message", "details"),),
    earlier_attempts=(FailedAttempt(AWKWARD, None, "logs/a.log", "tail"),),
    stacks=(Stack(("rank 0", AWKWARD), AWKWARD),),
)


def read(line):
    return entry_of(decode(line), 0)


def test_a_line_holds_every_field():
    for item in fields(FULL):
        default = item.default if item.default_factory is MISSING else item.default_factory()
        assert getattr(FULL, item.name) != default, f"give {item.name} a value above"
    nested = {
        name: [each._asdict() for each in getattr(FULL, name)] for name in ("tests", "earlier_attempts", "stacks")
    }
    expected = asdict(FULL) | nested | {"event": "finished", "flaky": True, "follows": FOLLOWS}
    expected["key"] = FULL.key._asdict()
    line = finished_line(FULL, FOLLOWS)
    assert json.loads(line) == json.loads(json.dumps(expected))
    assert line.isascii() and line.isprintable() and '"version": 3.10' in line


def test_only_the_later_fields_are_left_out_where_they_are_empty():
    result = job("blocked")
    facts = list(asdict(result).items())
    expected = dict(facts[: facts.index(("tolerances", {}))], event="finished", flaky=False, follows=[])
    assert json.loads(finished_line(result)) == json.loads(json.dumps(expected))


@pytest.mark.parametrize("result", [FULL, job("blocked"), job(command="", cwd="")], ids=["full", "blocked", "empty"])
@pytest.mark.parametrize("follows", [(), FOLLOWS], ids=["alone", "following"])
def test_a_result_is_read_back_as_it_was(result, follows):
    whole = read(finished_line(result, follows))
    assert (whole.result, whole.follows) == (result, follows)


@pytest.mark.parametrize("value", [None, False, 1, 0.5, "text", [], {}, {"key": None}])
def test_an_edited_field_is_refused_or_can_be_written_again(value):
    for name in json.loads(finished_line(FULL)).keys() - {"params"}:
        try:
            entry = read(json.dumps(json.loads(finished_line(FULL)) | {name: value}))
        except (ValueError, TypeError, AttributeError):  # these become "not a line that tipc wrote"
            continue
        assert json.loads(finished_line(entry.result))["event"] == "finished", name


@pytest.mark.parametrize("name", ["id", "cwd", "exit_code", "seconds", "params", "key"])
def test_a_field_of_the_wrong_type_is_named(name):
    with pytest.raises(ValueError, match=f"{name} has the wrong type"):
        read(json.dumps(json.loads(finished_line(FULL)) | {name: False}))
