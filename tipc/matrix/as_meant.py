"""Rewrites a generated matrix so that tipc accepts it after it has been saved as TOML.

The TOML reader refuses likely mistakes, such as `gpus = 2` for `gpu_count = 2`. A matrix that tipc made from a legacy
config or a script does mean card 2, so this module writes the unambiguous `gpus = "2"`.
"""

import re
from typing import Any

from tipc.matrix.formula import names_in
from tipc.matrix.mistakes.home import has_plain_tilde, is_home, unexpanded_homes, values_of
from tipc.matrix.mistakes.search import counts_of_cards
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.validate import validate


def as_meant(spec: MatrixSpec) -> MatrixSpec:
    """Returns a matrix that has the same jobs as `spec`, and in which the TOML reader finds no likely mistake."""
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
    """Sets a variable such as HIP_VISIBLE_DEVICES to `{{ job.gpus }}` if it has the same value as `gpus`."""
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
