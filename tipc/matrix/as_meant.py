"""Rewrites a generated matrix so that nothing in it looks like a mistake.

For example, tipc refuses `gpus = 2` in a TOML file, since people often mean `gpu_count = 2`. A matrix converted from a
legacy config or a script really means card 2, so it gets the unambiguous `gpus = "2"`.
"""

import re
from typing import Any

from tipc.matrix.formula import names_in
from tipc.matrix.mistakes.home import has_plain_tilde, is_home, unexpanded_homes, values_of
from tipc.matrix.mistakes.search import counts_of_cards
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.validate import validate


def as_meant(spec: MatrixSpec) -> MatrixSpec:
    """Rewrites values that look like mistakes, such as `gpus = 2` to `gpus = "2"`. The jobs stay the same."""
    counts = [str(mistake.path[1]) for mistake in counts_of_cards(spec)]
    written = [*spec.vars.items(), *spec.axes.items()]
    homes = {column for name, each in written for _, column, value in values_of(name, each) if is_home(value)}
    table = {**spec.table, "steps": {name: _on_own_cards(step, spec) for name, step in spec.steps.items()}}
    if counts or any(unexpanded_homes(spec)):
        table = {key: value if key == "axes" else _as_text(value, homes) for key, value in table.items()}
    for step in (table["steps"][name] for name in counts):
        step["gpus"] = _as_text(step["gpus"], set(names_in(step["gpus"])), numbers=True)
    return spec if repr(table) == repr(spec.table) else validate(table, spec.origin)


def _on_own_cards(step: dict[str, Any], spec: MatrixSpec) -> dict[str, Any]:
    """Makes variables such as HIP_VISIBLE_DEVICES follow the cards that tipc gives the job.

    For example, with `gpus = "0,1"`, it changes `HIP_VISIBLE_DEVICES = "0,1"` to `"{{ job.gpus }}"`.
    """
    env = {**spec.table.get("env", {}), **step.get("env", {})}
    same = [name for name, value in env.items() if name.endswith("_VISIBLE_DEVICES") and value == step.get("gpus")]
    return {**step, "env": step.get("env", {}) | dict.fromkeys(same, "{{ job.gpus }}")} if same else step


def _as_text(value: Any, names: set[str], numbers: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(item, names, numbers) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item, names, numbers) for item in value]
    if not isinstance(value, str):
        return str(value) if numbers else value
    if has_plain_tilde(value):
        value = re.sub(r"""(\{\{.*?\}\})|(?<=["'=])~(?=/)""", lambda match: match[1] or "{{ '~' | raw }}", value)
    return re.sub(r"\{\{ (\w+) \}\}", lambda m: f"{{{{ {m[1]} | string }}}}" if m[1] in names else m[0], value)
