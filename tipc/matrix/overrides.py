"""Applies `--set NAME=VALUE` to a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tipc.errors import NoJobs, listing
from tipc.masking import is_secret_name
from tipc.matrix.formula import leaves, read_as
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.template import escape
from tipc.matrix.validate import SECRET_ADVICE, holds_credentials, validate
from tipc.model.values import BadValue, convert_like

Overrides = Mapping[str, Sequence[str]]


def settable_names(spec: MatrixSpec) -> list[str]:
    return [*spec.vars, *spec.axis_of]


def override(spec: MatrixSpec, overrides: Overrides) -> MatrixSpec:
    """Returns the matrix with the `--set` values applied. Skips unknown names, since another file may have them."""
    variables, axes = dict(spec.vars), dict(spec.axes)
    names = [name for name in overrides if name in variables or name in spec.axis_of]
    for name in names:
        texts, axis = overrides[name], spec.axis_of.get(name)
        path = ("vars", name) if axis is None else ("axes", axis)
        try:
            if axis is None:
                variables[name] = _var(texts, variables[name])
            elif is_secret_name(name) or any(map(holds_credentials, texts)):
                raise BadValue(f"a secret {SECRET_ADVICE}; if it is none, rename the axis")
            elif isinstance(axes[axis], list) and isinstance(axes[axis][0], dict):
                present = dict.fromkeys(row[name] for row in axes[axis])
                wanted = {str(convert_like(text, present)) for text in texts}
                axes[axis] = [row for row in axes[axis] if str(row[name]) in wanted]
                if not axes[axis]:
                    message = f"no row has {name}={' or '.join(texts)}; there are {listing(map(repr, present))}"
                    raise NoJobs(spec.origin.fault(BadValue(message, path)))
            else:
                examples = [leaf for _, leaf in leaves(axes[axis])]
                as_written = {str(example): example for example in examples}
                values = [as_written[text] if text in as_written else convert_like(text, examples) for text in texts]
                axes[axis] = list({str(value): value for value in values}.values())
        except BadValue as error:
            raise spec.origin.error(BadValue(f"--set {name}: {error.message}", path)) from None
    table = {**spec.table, "vars": variables, "axes": axes}
    replaced = {axis: spec.axes[axis] for name in names if (axis := spec.axis_of.get(name))}
    origin = replace(spec.origin, replaced_axes={**replaced, **spec.origin.replaced_axes})
    return validate(table, origin) if names else spec


def _var(texts: Sequence[str], replaced: Any) -> Any:
    values = [read_as(text, replaced) for text in texts]
    if isinstance(values[0], list):
        return [escape(item) if isinstance(item, str) else item for value in values for item in value]
    if len(values) > 1:
        raise BadValue("a var takes one value; only an axis takes several")
    return escape(values[0]) if isinstance(values[0], str) else values[0]
