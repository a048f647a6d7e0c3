"""Works out the values of a matrix's axes, vars and built-in names, for one mode."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tipc.matrix.built_in import built_in_values
from tipc.matrix.expression import Values
from tipc.matrix.formula import TemplateValues, Unset, axis_words, choose, evaluate, template_values
from tipc.matrix.limits import OverLimit
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.validate import SECRET_ADVICE, holds_credentials, value_problems
from tipc.model.values import BadValue, Scalar

_RESERVED_IN_ID = re.compile(r"[%:\s\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Choice(NamedTuple):
    """Holds one entry of an axis: a single value such as `"adam"`, or a row such as `{ gpu = "0", amp = true }`."""

    params: dict[str, Scalar]
    label: str  # This is its part of a job's id.
    number: int  # This is its index in the axis.


Combination = dict[str, Choice]  # The keys are the names of axes.


class Namespace:
    def __init__(self, spec: MatrixSpec, mode: str) -> None:
        self.spec, self.mode = spec, mode
        self._constants = built_in_values(spec, mode)
        self._choices: dict[str, list[Choice]] = {}
        self._by_label: dict[str, dict[str, Choice]] = {}
        self._failures: Mapping[str, BadValue] = {}
        scope = self.scope({})
        for name in spec.vars:
            try:
                if not spec.varies([name]):
                    self._constants[name] = scope[name]
            except OverLimit as error:
                raise spec.origin.error(error) from None
            except BadValue:  # It is an error only for a job that uses the var.
                continue
        self._failures = scope.failures

    def scope(self, params: Values) -> TemplateValues:
        scope = template_values(self._constants, self.spec.vars, self._failures)
        scope.update(params)
        return scope

    def choices(self, axis: str) -> list[Choice]:
        if axis not in self._choices:
            rows = (value if isinstance(value, dict) else {axis: value} for value in self._values(axis))
            self._choices[axis] = [Choice(row, _label(row), number) for number, row in enumerate(rows)]
        return self._choices[axis]

    def choices_by_label(self, axis: str) -> dict[str, Choice]:
        if axis not in self._by_label:
            self._by_label[axis] = {choice.label: choice for choice in self.choices(axis)}
        return self._by_label[axis]

    def _values(self, axis: str) -> list[Any]:
        written = self.spec.axes[axis]
        if isinstance(written, list):
            return written
        try:
            values = choose(written, self.scope({}))
            if isinstance(values, dict):
                default = values.get("default")
                if (text := os.environ[values["env"]]).isspace() and default is None:
                    raise Unset(values["env"])
                if holds_credentials(text):
                    raise BadValue(f"the credentials in ${values['env']} {SECRET_ADVICE}")
                like = default if isinstance(default, list | dict) else axis_words(default)
                values = evaluate({"env": values["env"], "default": like}, {})
        except BadValue as error:
            raise error.at("axes", axis) from None
        values = values if isinstance(values, list) else axis_words(values)
        if problem := next(value_problems(axis, values), None) if values else None:
            raise problem
        return list(values)


def params_of(combination: Combination) -> dict[str, Scalar]:
    params: dict[str, Scalar] = {}
    for choice in combination.values():
        params.update(choice.params)
    return params


def id_text(text: str) -> str:
    """Percent-encodes the characters that would make a job id ambiguous or hard to paste, such as `:` and spaces."""
    return _RESERVED_IN_ID.sub(lambda match: "%" + match[0].encode(errors="surrogatepass").hex("%").upper(), text)


def _label(row: dict[str, Scalar]) -> str:
    return "".join(f":{name}={id_text(str(value))}" for name, value in row.items())
