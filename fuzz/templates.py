"""Fuzzes templates and expressions, and the warnings about them. See README.md."""

import json
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["tipc"]):
    import tipc.matrix.mistakes.values
    import tipc.matrix.mistakes.versions  # noqa: F401
    from tipc.errors import TipcError
    from tipc.matrix.sandbox import _JINJA
    from tipc.matrix.toml_reader import read_toml
    from tipc.plan.selection import Selection
    from tipc.plan.suite import Suite

HEAD = """
axes = { py = [3.9, 3.10], rows = [{ model = "resnet", amp = true }, { model = "3.1", amp = 0 }] }
vars.items = ["a", 2, 3.10]
vars.missing = { env = "NO_SUCH_NAME" }
vars.parsed = "{{ version(py) }}"
"""
PLACES = [
    "steps.s.run = TEMPLATE",
    "steps.s = { run = 'x', when = EXPRESSION }",
    "steps.s = { run = 'x', env.A = TEMPLATE, gpus = TEMPLATE }",
    "steps.s = { run = 'x', timeout = TEMPLATE, creates = TEMPLATE }",
    "vars.v = TEMPLATE\nsteps.s = { run = '{{ v }}', when = 'v == 1 or v < 3.10' }",
    "vars.v = TEMPLATE\nsteps.s = { run = 'x', lock = { by = 'v', a = 1, default = 2 } }",
]
ATOMS = [
    "py",
    "model",
    "amp",
    "items",
    "missing",
    "parsed",
    "mode",
    "job.id",
    "job",
    "range",
    "version",
    "none",
    "true",
]
ATOMS += ["0", "-1", "2", "99999", "3.10", "1e999", "''", "'resnt'", "'3.10'", "'%s'", "'{0}'", "'~/'", "[]", "{ }"]
OPERATORS = ["==", "!=", "<", ">=", "in", "not in", "and", "or", "+", "-", "*", "**", "%", "/", "//", "~", "if"]
METHODS = [name for kind in (str, list, dict, int) for name in dir(kind) if not name.startswith("_")]
NOISE = ["{{", "}}", "'", '"', "\\", "(", ")", "$", "${", "~/", "\n", "|", "#", "<<", "`"]


def expression(data: atheris.FuzzedDataProvider, depth: int) -> str:
    kind = data.ConsumeIntInRange(0, 10) if depth else 0
    if kind < 2:
        return data.PickValueInList(ATOMS)
    one = expression(data, depth - 1)
    several = ", ".join(expression(data, depth - 1) for _ in range(data.ConsumeIntInRange(0, 2)))
    match kind:
        case 2 | 3 | 4:
            return f"({one} {data.PickValueInList(OPERATORS)} {expression(data, depth - 1)})"
        case 5:
            return f"({one} | {data.PickValueInList(list(_JINJA.filters))}({several}))"
        case 6:
            return f"({one} is {data.PickValueInList([name for name in _JINJA.tests if name.isalpha()])}({several}))"
        case 7:
            return f"({one}).{data.PickValueInList(METHODS)}({several})"
        case 8:
            return data.PickValueInList([f"[{one}, {several}]", f"({one}, {several})", f"{{{one}: {several or 1} }}"])
        case 9:
            return f"{data.PickValueInList(['version', 'range'])}({one})"
    return f"{one}[{several.replace(',', ':')}]"


def with_noise(data: atheris.FuzzedDataProvider, text: str) -> str:
    for _ in range(data.ConsumeIntInRange(0, 7) - 4):
        place = data.ConsumeIntInRange(0, len(text))
        noise = data.PickValueInList(NOISE) if data.ConsumeBool() else data.ConsumeUnicodeNoSurrogates(4)
        text = text[:place] + noise + text[place:]
    return json.dumps(text, ensure_ascii=False)


def test_one(raw: bytes) -> None:
    data = atheris.FuzzedDataProvider(raw)
    place, source = data.PickValueInList(PLACES), expression(data, 3)
    text = place.replace("EXPRESSION", with_noise(data, source)).replace(
        "TEMPLATE", with_noise(data, f"{{{{ {source} }}}}")
    )
    try:
        with suppress(TipcError):
            list(Suite([read_toml(HEAD + text, "m.toml")], None, Selection()).jobs())
    except Exception:
        print(text)
        raise


if __name__ == "__main__":
    atheris.Setup(sys.argv, test_one)
    atheris.Fuzz()
