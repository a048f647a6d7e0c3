"""Checks a matrix's `require` before a run starts."""

import glob
import itertools
import os

from tipc.matrix.expression import parse_expression
from tipc.matrix.template import parse_template
from tipc.matrix.words import as_text
from tipc.model.values import BadValue
from tipc.plan.namespace import Namespace, params_of


def check_requirements(namespace: Namespace) -> None:
    """Raises `BadValue` unless every `require` condition holds, for all values of the axes that it uses."""
    for index, requirement in enumerate(namespace.spec.table.get("require", ())):
        condition = parse_expression(requirement["that"])
        message = parse_template(requirement.get("message", ""))
        axes = sorted(namespace.spec.axes_behind(condition.names | message.names, namespace.mode))
        for choices in itertools.product(*map(namespace.choices, axes)):
            scope = namespace.scope({"exists": _exists, **params_of(dict(zip(axes, choices, strict=True)))})
            try:
                if condition.evaluate(scope):
                    continue
                detail = f"{requirement['that']} is false"
            except BadValue as error:
                detail = error.message
            try:
                text = as_text(message.evaluate(scope))
            except BadValue:  # The message uses the very value that is missing.
                text = requirement["message"]
            raise BadValue(f"{text} ({detail})" if text else detail, ("require", index))


def _exists(pattern: object) -> bool:
    path = os.path.expanduser(str(pattern))
    return os.path.exists(path) or any(glob.iglob(path, recursive=True))
