"""Makes a `Job` from a step and one combination of axis values, by filling in the step's templates."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tipc.matrix.environment import variable_value
from tipc.matrix.expression import Values, needed_step
from tipc.matrix.formula import names_in
from tipc.matrix.keys import STEP
from tipc.matrix.kinds import several
from tipc.matrix.spec import is_late, names_read
from tipc.matrix.template import parse_template
from tipc.matrix.words import as_text
from tipc.model.job import CARDS_VARIABLE, Allocation, Edge, EdgeKind, GpuRequest, Job, NeededJob
from tipc.model.rules import FileRules, Rules
from tipc.model.values import BadValue, KeyPath, Scalar, TypedInt
from tipc.plan.namespace import Namespace
from tipc.plan.references import as_reference, check_golden
from tipc.plan.visible_cards import check_command, check_variable, is_cards_variable, mentions_cards

_AS_PLANNED = Allocation()
_PORT_PLACEHOLDER = TypedInt(0, "@job.port@")


class _JobFacts(NamedTuple):
    """Holds what a template sees as `job`."""

    id: str
    gpus: str
    gpu_count: int
    dir: str
    port: int


class _Needs:
    """Holds what a template sees as `needs`, as in `{{ needs.server.port }}`.

    It is not a dict, because a step named `copy` would then be hidden by the method `dict.copy`.
    """

    def __init__(self, known: Mapping[str, NeededJob]) -> None:
        self._known = known

    def __getitem__(self, step: str) -> NeededJob:
        placeholders = f"@needs.{step}.dir@", f"@needs.{step}.host@", TypedInt(0, f"@needs.{step}.port@")
        return self._known.get(step) or NeededJob(*placeholders)


class JobBuilder:
    def __init__(self, namespace: Namespace, name: str, source: str, file: FileRules, *, is_variant: bool) -> None:
        """Prepares to build jobs of the step `name`.

        `is_variant` is true for jobs that are compared with a reference job, such as int8 jobs against fp32.
        """
        spec = namespace.spec
        self._namespace, self._name, self._source, self._file = namespace, name, source, file
        self._step = step = spec.steps[name] if is_variant else as_reference(spec.steps[name])
        # A variable in the file's [env] is set only if the step has all the axes that the variable uses.
        self._env: list[tuple[KeyPath, str, Any]] = [
            (("env", key), key, value)
            for key, value in spec.table.get("env", {}).items()
            if spec.axes_behind(names_in(value, namespace.mode), namespace.mode).issubset(spec.step_axes[name])
        ]
        for_command = {word for _, _, value in self._env for word in names_in(value)}
        self._env += [(("steps", name, "env", key), key, value) for key, value in step.get("env", {}).items()]
        self._rule_keys = [key for key in step if key in Rules._fields]
        for_rules: set[str] = set()
        for path, setting in STEP.settings(step):
            (for_rules if path[0] in (*self._rule_keys, "cwd") else for_command).update(names_read(setting))
        self._starts_python = _starts_with_python(step["run"])
        if self._starts_python:
            for_rules.add("python")
        reached = spec.reach(for_command | for_rules)
        self._late_names = frozenset(filter(is_late, reached))
        self.named_steps = sorted({needed[0] for word in self._late_names if (needed := needed_step(word))})
        self._rules_vary = spec.varies(for_rules)
        self._rules: Rules | None = None
        self._cards_key = next((key for key in ("gpus", "gpu_count") if key in step), None)
        self._default_cards = GpuRequest(("0",)) if "gpu_memory" in step else None
        # Most steps never mention a variable such as CUDA_VISIBLE_DEVICES, and can skip `_check_cards`.
        written = [spec.axes[spec.axis_of[word]] if word in spec.axis_of else spec.vars.get(word) for word in reached]
        self._may_name_cards = spec.origin.is_handwritten and mentions_cards(repr([step, self._env, written]))

    def job(
        self,
        job_id: str,
        params: Mapping[str, Scalar],
        edges: tuple[Edge, ...],
        named_needs: Mapping[str, str],
        allocation: Allocation = _AS_PLANNED,
    ) -> Job:
        scope = self._namespace.scope(params)
        request = self._resolve(self._cards_key, scope) if self._cards_key else self._default_cards
        cards = allocation.cards if allocation.cards is not None else request.cards if request else None
        visible = ",".join(cards or ())
        folder, port = allocation.folder or "@job.dir@", allocation.port or _PORT_PLACEHOLDER
        scope["job"] = _JobFacts(job_id, visible, len(cards or ()), folder, port)
        if self.named_steps:
            scope["needs"] = _Needs(allocation.needs or {})
        if self._may_name_cards and cards and allocation is _AS_PLANNED:
            self._check_cards(params, scope, cards)
        env = self._environment(scope) if self._env else {}
        if cards is not None:
            env[CARDS_VARIABLE] = visible
        cwd = _relative(self._resolve("cwd", scope) or ".") if "cwd" in self._step else "."
        if self._rules is None or self._rules_vary:
            rules = {key: self._resolve(key, scope, cwd) for key in self._rule_keys}
            if isinstance(allowance := self._step.get("allow_failure"), dict) and rules["allow_failure"]:
                rules |= {"expects_failure": "when" in allowance, "allowed_error": allowance.get("error")}
            interpreter = as_text(scope["python"]) if self._starts_python else None
            self._rules = Rules(self._file, self._late_names, interpreter, has_against="against" in self._step, **rules)
            if "golden" in rules:
                check_golden(self._rules, self._name)
        return Job(
            id=job_id,
            source=self._source,
            step=self._name,
            params=params,
            command=self._resolve("run", scope),
            cwd=cwd,
            env=env,
            needs=tuple([str(edge.target) for edge in edges if edge.kind in (EdgeKind.PASSED, EdgeKind.READY)]),
            edges=edges,
            named_needs=named_needs,
            gpus=request,
            rules=self._rules,
            render=self._render,
        )

    def _check_cards(self, params: Mapping[str, Scalar], scope: Values, cards: tuple[str, ...]) -> None:
        """Refuses a job that hard-codes its cards in a variable such as CUDA_VISIBLE_DEVICES."""
        # Fill in the templates again with different cards. A variable that stays the same is hard-coded.
        other = self._namespace.scope(params)
        other["job"] = scope["job"]._replace(gpus=",".join(str(int(card) + 1) for card in cards))
        other["needs"] = scope.get("needs")
        for key in ("run", "skip_if", "ready"):
            try:
                if key in self._step:
                    check_command(self._resolve(key, scope), self._resolve(key, other))
            except BadValue as error:
                raise error.at("steps", self._name, key) from None
        env, other_env = self._environment(scope), self._environment(other)
        for name, path in {name: path for path, name, _ in self._env if is_cards_variable(name)}.items():
            try:
                check_variable(name, env, other_env)
            except BadValue as error:
                raise error.at(*path) from None

    def _render(self, job: Job, allocation: Allocation) -> Job:
        if self._late_names:
            return self.job(job.id, job.params, job.edges, job.named_needs, allocation)
        if allocation.cards is None:
            return job
        return replace(job, env={**job.env, CARDS_VARIABLE: ",".join(allocation.cards)})

    def _resolve(self, key: str, scope: Values, cwd: str = ".") -> Any:
        try:
            return STEP.keys[key].kind.resolve(self._step[key], scope, cwd)
        except BadValue as error:
            raise error.at("steps", self._name, key) from None

    def _environment(self, scope: Values) -> dict[str, str]:
        env: dict[str, str] = {}
        for path, name, formula in self._env:
            try:
                env[name] = variable_value(formula, scope, env)
            except BadValue as error:
                raise error.at(*path) from None
        return env


def _starts_with_python(command: Any) -> bool:
    part = next(iter(several(command)), "")
    first = next(iter(parse_template(part if isinstance(part, str) else part["arg"]).pieces), "")
    return not isinstance(first, str) and first.names == {"python"}


def _relative(path: str) -> str:
    return os.path.relpath(path) if os.path.isabs(path) else os.path.normpath(path)
