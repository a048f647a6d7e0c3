"""Turns one combination of a step into a `Job`."""

import math
import os
import re
from dataclasses import replace
from typing import Any, NamedTuple

from tipc.matrix.expression import Expression, Values, as_text, parse_expression
from tipc.matrix.formula import evaluate, names_in
from tipc.matrix.gpus import GpuRequest, parse_gpus
from tipc.matrix.outline import LATE_NAMES, names_read, settings
from tipc.matrix.shell import render_command
from tipc.matrix.template import Template, parse_template
from tipc.matrix.values import BadValue, KeyPath, Scalar, TypedInt, parse_number
from tipc.plan.axes import Space
from tipc.plan.environment import variable_value
from tipc.plan.job import FileRules, Grant, Job, Metric, Rules

CARDS_VARIABLE = "CUDA_VISIBLE_DEVICES"
_FOLDER_PLACEHOLDER = "@job.dir@"
_PORT_PLACEHOLDER = TypedInt(0, "@job.port@")
_NO_GRANT = Grant()

Parts = list[tuple[Template, Expression | None]]


class _JobFacts(NamedTuple):
    """`job` in a template."""

    id: str
    gpus: str
    gpu_count: int
    dir: str
    port: int


class Recipe:
    def __init__(self, space: Space, name: str, source: str, file: FileRules) -> None:
        outline = space.outline
        self._space, self._name, self._source, self._file = space, name, source, file
        self._step = step = outline.steps[name]
        self._parts: dict[str, Parts] = {key: _parts(step[key]) for key in ("run", "skip_if") if key in step}
        # A variable of the file's [env] is set wherever the axes that it uses are in play.
        self._env: list[tuple[KeyPath, str, Any]] = [
            (("env", key), key, value)
            for key, value in outline.table.get("env", {}).items()
            if outline.axes_behind(names_in(value, space.mode), space.mode).issubset(outline.step_axes[name])
        ]
        for_command = {word for _, _, value in self._env for word in names_in(value)}
        self._env += [(("steps", name, "env", key), key, value) for key, value in step.get("env", {}).items()]
        for_rules: set[str] = set()
        for path, setting in settings(step):
            (for_command if path[0] in ("run", "env", "gpus", "when") else for_rules).update(names_read(setting))
        first = next((piece for piece in self._parts["run"][0][0].pieces), "")
        self._starts_python = not isinstance(first, str) and first.names == {"python"}
        if self._starts_python:
            for_rules.add("python")
        self._late_names = outline.reach(for_command | for_rules) & LATE_NAMES
        self._rules_vary = not outline.reach(for_rules).isdisjoint(outline.varying)
        self._rule_keys = [key for key in step if key in Rules._fields and key != "after"]
        self._rules: Rules | None = None

    def job(self, job_id: str, params: dict[str, Scalar], needs: tuple[str, ...], grant: Grant = _NO_GRANT) -> Job:
        scope = self._space.scope(params)
        request = self._gpus(scope)
        cards = grant.cards if grant.cards is not None else request.cards if request else None
        visible = ",".join(cards or ())
        folder, port = grant.folder or _FOLDER_PLACEHOLDER, grant.port or _PORT_PLACEHOLDER
        scope["job"] = _JobFacts(job_id, visible, len(cards or ()), folder, port)
        env = self._environment(scope) if self._env else {}
        if cards is not None:
            env[CARDS_VARIABLE] = visible
        cwd = _relative(self._text("cwd", scope)) if "cwd" in self._step else "."
        if self._rules is None or self._rules_vary:
            self._rules = self._make_rules(scope, cwd)
        return Job(
            id=job_id,
            source=self._source,
            step=self._name,
            params=params,
            command=self._command("run", scope),
            cwd=cwd,
            env=env,
            needs=needs,
            gpus=request,
            rules=self._rules,
            render=self._render,
        )

    def _render(self, job: Job, grant: Grant) -> Job:
        if self._late_names:
            return self.job(job.id, dict(job.params), job.needs, grant)
        return job if grant.cards is None else replace(job, env={**job.env, CARDS_VARIABLE: ",".join(grant.cards)})

    def _placed(self, error: BadValue, *keys: str) -> BadValue:
        return BadValue(error.message, error.path or ("steps", self._name, *keys))

    def _value(self, formula: Any, scope: Values, *keys: str) -> Any:
        try:
            return evaluate(formula, scope)
        except BadValue as error:
            raise self._placed(error, *keys) from None

    def _text(self, key: str, scope: Values) -> str:
        text = as_text(self._value(self._step[key], scope, key)) if key in self._step else ""
        if "\0" in text:
            raise self._placed(BadValue("this cannot hold a NUL character"), key)
        return text

    def _number(self, formula: Any, scope: Values, *keys: str) -> float | None:
        """`None` where the setting is absent or empty."""
        value = "" if formula is None else self._value(formula, scope, *keys)
        number = parse_number(value) if isinstance(value, str) else value
        if value != "" and (isinstance(number, bool) or not isinstance(number, int | float) or math.isnan(number)):
            raise self._placed(BadValue(f"{value!r} is not a number"), *keys)
        return number

    def _gpus(self, scope: Values) -> GpuRequest | None:
        try:
            return parse_gpus(self._text("gpus", scope)) if "gpus" in self._step else None
        except BadValue as error:
            raise self._placed(error, "gpus") from None

    def _command(self, key: str, scope: Values) -> str:
        try:
            parts = [part for part, when in self._parts[key] if when is None or when.evaluate(scope)]
            command = render_command(parts, scope)
            if not command.strip():
                raise BadValue("the command is empty; to leave a job out, use `when`")
        except BadValue as error:
            raise self._placed(error, key) from None
        return command

    def _environment(self, scope: Values) -> dict[str, str]:
        env: dict[str, str] = {}
        for path, name, formula in self._env:
            try:
                env[name] = variable_value(formula, scope, env)
            except BadValue as error:
                raise BadValue(error.message, error.path or path) from None
        return env

    def _make_rules(self, scope: Values, cwd: str) -> Rules:
        step = self._step
        rules: dict[str, Any] = {key: self._rule(key, scope, cwd) for key in self._rule_keys}
        interpreter = as_text(scope["python"]) if self._starts_python else None
        return Rules(self._file, tuple(step.get("after", ())), self._late_names, interpreter, **rules)

    def _rule(self, key: str, scope: Values, cwd: str) -> Any:
        written = self._step[key]
        match key:
            case "log" | "show":
                return _located(path, cwd) if (path := self._text(key, scope)) else None
            case "creates":
                return tuple(_located(str(path), cwd) for path in _several(self._value(written, scope, key)))
            case "lock":
                return self._text(key, scope) or None
            case "timeout":
                if (seconds := self._number(written, scope, key)) is not None and seconds <= 0:
                    raise self._placed(BadValue("must be more than 0"), key)
                return seconds
            case "retries":
                if (retries := self._number(written, scope, key) or 0) < 0 or not isinstance(retries, int):
                    raise self._placed(BadValue("must be a whole number, 0 or more"), key)
                return retries
            case "metrics":
                return tuple(self._metric(name, metric, scope) for name, metric in written.items())
            case "fail_on":
                return tuple(map(re.compile, _several(written)))
            case "skip_if":
                return self._command(key, scope)
        return written

    def _metric(self, name: str, metric: dict[str, Any], scope: Values) -> Metric:
        low, high = (self._number(metric.get(key), scope, "metrics", name, key) for key in ("min", "max"))
        implied = None if (low is None) == (high is None) else "higher" if high is None else "lower"
        return Metric(name, re.compile(metric["pattern"]), low, high, metric.get("better", implied))


def _located(path: str, cwd: str) -> str:
    return path if cwd == "." or path.startswith("/") else f"{cwd}/{path}"


def _relative(path: str) -> str:
    return os.path.relpath(path) if os.path.isabs(path) else os.path.normpath(path)


def _parts(command: str | list[Any]) -> Parts:
    parts = [{"arg": part} if isinstance(part, str) else part for part in _several(command) or [""]]
    return [(parse_template(part["arg"]), parse_expression(part["when"]) if "when" in part else None) for part in parts]


def _several(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item != ""]
