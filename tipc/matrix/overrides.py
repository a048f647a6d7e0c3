"""`--set NAME=VALUE`: a matrix with some of its values replaced."""

from collections.abc import Mapping, Sequence
from typing import Any

from tipc.errors import NoJobs, listing
from tipc.matrix.formula import leaves, read_as
from tipc.matrix.model import Matrix, from_table, outline_of
from tipc.matrix.template import escape
from tipc.matrix.values import BadValue, convert_like

Overrides = Mapping[str, Sequence[str]]


def settable_names(matrix: Matrix) -> list[str]:
    outline = outline_of(matrix)
    return [*outline.vars, *outline.axis_of]


def override(matrix: Matrix, overrides: Overrides) -> Matrix:
    """Names that the matrix lacks are passed over, since another file of the same run may have them."""
    outline = outline_of(matrix)
    variables, axes = dict(outline.vars), dict(outline.axes)
    names = [name for name in overrides if name in variables or name in outline.axis_of]
    for name in names:
        texts, axis = overrides[name], outline.axis_of.get(name)
        path = ("vars", name) if axis is None else ("axes", axis)
        try:
            if axis is None:
                variables[name] = _var(texts, variables[name])
            elif isinstance(axes[axis], list) and isinstance(axes[axis][0], dict):
                present = dict.fromkeys(row[name] for row in axes[axis])
                wanted = {str(convert_like(text, present)) for text in texts}
                axes[axis] = [row for row in axes[axis] if str(row[name]) in wanted]
                if not axes[axis]:
                    message = f"no row has {name}={' or '.join(texts)}; there are {listing(map(repr, present))}"
                    raise NoJobs(outline.origin.fault(BadValue(message, path)))
            else:
                examples = [leaf for _, leaf in leaves(axes[axis])]
                as_written = {str(example): example for example in examples}
                values = [as_written[text] if text in as_written else convert_like(text, examples) for text in texts]
                axes[axis] = list({str(value): value for value in values}.values())
        except BadValue as error:
            raise outline.origin.error(BadValue(f"--set {name}: {error.message}", path)) from None
    table = {**outline.table, "vars": variables, "axes": axes}
    return from_table(table, outline.origin, trusted=True) if names else matrix


def _var(texts: Sequence[str], replaced: Any) -> Any:
    values = [read_as(text, replaced) for text in texts]
    if isinstance(values[0], list):
        return [escape(item) if isinstance(item, str) else item for value in values for item in value]
    if len(values) > 1:
        raise BadValue("a var takes one value; only an axis takes several")
    return escape(values[0]) if isinstance(values[0], str) else values[0]
