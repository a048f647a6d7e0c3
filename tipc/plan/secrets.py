"""Finds the secrets in a matrix, its `--set` values and the environment, so that tipc can mask them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tipc.masking import Masker, is_secret_name
from tipc.matrix.environment import variable_value
from tipc.matrix.expression import Values
from tipc.matrix.formula import evaluate, leaves, names_in, tables
from tipc.matrix.kinds import several
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.words import as_text
from tipc.model.values import BadValue
from tipc.plan.planner import Planner


def masker_for(planners: Iterable[Planner]) -> Masker:
    mask = Masker(os.environ)
    for planner in planners:
        _learn_matrix(mask, planner.spec, planner.namespace.scope({}))
    return mask


def _learn_matrix(mask: Masker, spec: MatrixSpec, constants: Values) -> None:
    """Tells `mask` about the secrets in the matrix's commands, `env` tables and `[vars]`, without planning any job."""
    secret_vars = set(filter(is_secret_name, spec.vars))
    shared: dict[str, str] = {}
    for index, table in enumerate([spec.table, *spec.steps.values()]):
        for part in several(table.get("run", "")):
            mask.learn_from(part if isinstance(part, str) else part["arg"])
        earlier = dict(shared) if index else shared
        for name, formula in table.get("env", {}).items():
            for text in _texts(formula, spec, constants, earlier):
                earlier[name] = text
                _learn(mask, name, text, is_secret_name(name))
            if is_secret_name(name):
                secret_vars |= _varying_parts(formula, spec)
    for name in list(secret_vars):
        secret_vars |= _varying_parts(spec.vars[name], spec)
    for name, formula in spec.vars.items():
        for text in _texts(formula, spec, constants):
            _learn(mask, name, text, name in secret_vars)


def _learn(mask: Masker, name: str, text: str, is_secret: bool) -> None:
    mask.learn_from(text)
    if is_secret:
        mask.learn(text, name)


def _varying_parts(formula: Any, spec: MatrixSpec) -> set[str]:
    """Returns the vars from which a secret is built, if the secret differs from job to job.

    For example, `token = "{{ key }}-{{ model }}"` changes with the axis `model`, so tipc masks the var `key` instead.
    """
    names = {name for _, leaf in leaves(formula) if spec.varies(names_in(leaf)) for name in names_in(leaf)}
    return set(spec.reach(names) & spec.vars.keys())


def _texts(formula: Any, spec: MatrixSpec, constants: Values, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yields the possible values of a var or an `env` entry, so that they can be searched for secrets.

    Values that differ from job to job, such as `"{{ model }}.json"`, are skipped. `env` is used to expand `$NAME`.
    """
    yield from (os.environ.get(table["env"], "") for _, table in tables(formula) if "by" not in table)
    for _, leaf in leaves(formula):
        if not spec.varies(names_in(leaf)):
            with suppress(BadValue):  # It is an error only for a job that uses the value.
                yield as_text(evaluate(leaf, constants)) if env is None else variable_value(leaf, constants, env)
