"""Finds the faults in how steps refer to axes, modes and each other."""

from collections.abc import Iterator, Mapping
from typing import Any

from tipc.errors import suggest
from tipc.matrix.keys import STEP
from tipc.matrix.kinds import several
from tipc.matrix.spec import MatrixSpec, names_read
from tipc.model.job import NeededJob
from tipc.model.rules import RELATIVE_KEYS
from tipc.model.values import BadValue

Problems = Iterator[BadValue]


def link_problems(spec: MatrixSpec) -> Problems:
    targets = {"over": ("axis", spec.axes), "modes": ("mode", spec.modes)}
    for name, step in spec.steps.items():
        for key in ("over", "needs", "after", "after_matching", "modes"):
            kind, known = targets.get(key, ("step", spec.steps))
            for index, word in enumerate(step.get(key, ())):
                if word not in known:
                    is_column = key == "over" and word in spec.axis_of
                    advice = f"; it is a column of {spec.axis_of[word]!r}" if is_column else suggest(word, known)
                    yield BadValue(f"unknown {kind} {word!r}{advice}", ("steps", name, key, index))


def step_conflicts(spec: MatrixSpec) -> Problems:
    """Finds conflicts within a step, such as having both `gpus` and `gpu_count`, or an unknown axis in `against`."""
    for name, step in spec.steps.items():
        if "ready" in step and "skip_if" in step:
            message = "a service cannot be skipped, since its clients would find nothing; put `skip_if` on them"
            yield BadValue(message, ("steps", name, "skip_if"))
        if any("ready" in spec.steps.get(other, ()) for other in step.get("after_matching", ())):
            yield BadValue("this names a service; name its clients, or use `after`", ("steps", name, "after_matching"))
        if "gpus" in step and "gpu_count" in step:
            yield BadValue("`gpus` names the cards already; keep one of the two", ("steps", name, "gpu_count"))
        if "against" not in step:
            yield from (problem.under("steps", name) for problem in _wants_reference(step))
        if "ready" in step and "repeat" in step:
            yield BadValue("a service cannot have this key", ("steps", name, "repeat"))
        for key in step.keys() & {"builds_on", "against"}:
            if "ready" in step:
                yield BadValue("a service cannot have this key", ("steps", name, key))
            own = [column for column, axis in spec.axis_of.items() if axis in spec.step_axes[name]]
            for column in step[key].keys() - own:
                yield BadValue(f"this step has no axis {column!r}{suggest(column, own)}", ("steps", name, key, column))


def _wants_reference(step: Mapping[str, Any]) -> Problems:
    advice = 'give the step a reference, as in against = { precision = "fp32" }'
    for name, keys in step.get("metrics", {}).items():
        for key in keys.keys() & RELATIVE_KEYS if "golden" not in step else ():
            yield BadValue(f"there is nothing to compare with; {advice}, or a `golden` file", ("metrics", name, key))
    for index, entry in enumerate(several(step.get("agree", []))):
        if "with" not in entry:
            yield BadValue(f"there is nothing to compare with; name a file in `with`, or {advice}", ("agree", index))


def need_problems(spec: MatrixSpec, user: str, needed: str, field: str) -> Problems:
    """Checks a name such as `needs.server.port` in a template, and yields an error if the name is not available there.

    In that example, `needed` is "server" and `field` is "port". `user` is the step that has the template.
    """
    direct = spec.steps[user].get("needs", [])
    if field not in NeededJob._fields:
        yield BadValue(f"a needed step has no {field!r}{suggest(field, NeededJob._fields)}")
    elif needed not in spec.steps:
        yield BadValue(f"unknown step {needed!r}{suggest(needed, spec.steps)}")
    elif needed not in (_all_needs(spec, user) if field == "dir" else direct):
        yield BadValue(f"needs.{needed}.{field} is not known to this step; add {needed!r} to its `needs`")
    elif field != "dir" and "ready" not in spec.steps[needed]:
        yield BadValue(f"only a service has a {field}; give the step {needed!r} a `ready` command")
    elif field == "port" and "job.port" not in _names_used(spec, needed):
        yield BadValue(f"the step {needed!r} never uses {{{{ job.port }}}}, so nothing would listen on that port")


def _all_needs(spec: MatrixSpec, step: str) -> set[str]:
    found: set[str] = set()
    stack = [step]
    while stack:
        new = set(spec.steps[stack.pop()].get("needs", ())) - found
        found |= new
        stack += new
    return found


def _names_used(spec: MatrixSpec, step: str) -> frozenset[str]:
    settings = [*spec.table.get("env", {}).values(), *(setting for _, setting in STEP.settings(spec.steps[step]))]
    return spec.reach(name for setting in settings for name in names_read(setting))
