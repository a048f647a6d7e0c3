"""Fuzzes the legacy parser. See README.md."""

import sys
from itertools import islice
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from legacy_configs import CONFIGS, config

with atheris.instrument_imports(include=["tipc.legacy"]):
    from tipc.errors import TipcError
    from tipc.legacy import read_legacy
    from tipc.legacy.detect import all_dialects
    from tipc.matrix.spec import MatrixSpec
    from tipc.matrix.toml_reader import read_toml
    from tipc.matrix.toml_writer import to_toml
    from tipc.plan.selection import Selection
    from tipc.plan.suite import Suite

    all_dialects()

WORDS = [
    *":|=,;'\"\\$`#{}()[] \t-",
    "null",
    "True",
    "False",
    "-1",
    "0",
    "0,1",
    "1e9",
    "{{",
    "}}",
    "fp16",
    "int8",
    "amp",
]
WORDS += ["lite_train_lite_infer=", "whole_infer", "norm_train", "pact_train", "10.0.0.1,10.0.0.2;0", "##", "===", "é"]


def text_from(data: atheris.FuzzedDataProvider) -> str:
    pieces = (
        data.PickValueInList(WORDS) if data.ConsumeBool() else data.ConsumeUnicodeNoSurrogates(3)
        for _ in range(data.ConsumeIntInRange(0, 5))
    )
    return "".join(pieces).replace("\0", "").replace("\r", "")  # reading the file has dealt with these


def jobs_of(spec: MatrixSpec, mode: str) -> list[tuple[object, ...]] | None:
    try:
        jobs = islice(Suite([spec], mode, Selection()).jobs(), 20)
        return [(job.id, job.command, job.cwd, job.env, job.needs) for job in jobs]
    except TipcError:
        return None


def test_one(raw: bytes) -> None:
    data = atheris.FuzzedDataProvider(raw)
    dialect = data.PickValueInList(list(CONFIGS))
    lines = config(dialect).split("\n")
    named, cpu, turn = data.ConsumeBool(), data.ConsumeBool(), data.ConsumeIntInRange(0, 5)
    for _ in range(data.ConsumeIntInRange(1, 4)):
        number = data.ConsumeIntInRange(0, len(lines) - 1)
        line, text = lines[number], text_from(data)
        key, _, value = line.partition(":")
        changes = [[f"{key}:{text}"], [f"{text}:{value}"], [line + text], [text], [line, text], [line, line], []]
        lines[number : number + 1] = data.PickValueInList(changes)
    source = "\n".join(lines)
    try:
        try:
            spec = read_legacy(source, "c.txt", dialect if named else None, cpu, False, {})
        except TipcError:
            return
        mode = spec.modes[turn % len(spec.modes)]
        if (jobs := jobs_of(spec, mode)) is not None:
            assert jobs == jobs_of(read_toml(to_toml(spec), "c.toml"), mode)
    except Exception:
        print(dialect, f"{named=} {cpu=}", [line for line in lines if line not in config(dialect).split("\n")])
        raise


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one)
    atheris.Fuzz()
