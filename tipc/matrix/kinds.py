"""Defines the kinds of value that a key can hold, such as a path or a command.

Each kind knows how to check a value as written in the file, and how to compute the final value for a job.
"""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tipc.matrix import shapes
from tipc.matrix.expression import ExpressionText, Values, parse_expression
from tipc.matrix.formula import choose, evaluate
from tipc.matrix.shapes import Schema
from tipc.matrix.shell import render_command
from tipc.matrix.template import escape, parse_template
from tipc.matrix.words import as_text
from tipc.model.job import GpuRequest
from tipc.model.margin import is_margin
from tipc.model.units import is_unit
from tipc.model.values import BadValue, KeyPath, parse_number, parse_size

Settings = Iterator[tuple[KeyPath, Any]]  # Each formula or expression comes with its key path inside the value.
_MOST_CARDS = 1024
_FOLDER_PLACEHOLDER = re.compile(r"@(job|needs\.\S+)\.dir@")


class Kind:
    """Describes what sort of value a key takes. In this base class, the value is used exactly as written."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def settings(self, value: Any) -> Settings:
        """Yields the templates and expressions in a value, so that their names can be checked."""
        return iter(())

    def problems(self, value: Any) -> Iterator[BadValue]:
        """Yields the faults that the JSON Schema cannot find, such as a broken regular expression."""
        return iter(())

    def resolve(self, value: Any, scope: Values, cwd: str) -> Any:
        """Computes the final value for one job. `cwd` is that job's working directory."""
        return value


class Key(NamedTuple):
    """Describes one key of a TOML table."""

    kind: Kind
    description: str
    stage: str = "start"  # `_key` in model/rules.py explains this field and the next.
    changes_result: bool = True


class Formula(Kind):
    """Describes a key whose value may be computed, by a template or by a `by` or `env` table.

    The function `convert` checks the computed value and gives it its final type.
    """

    def __init__(self, shape: str, convert: Callable[[Any], Any]) -> None:
        super().__init__(shapes.ref(shape))
        self._convert = convert

    def settings(self, value: Any) -> Settings:
        yield (), value

    def resolve(self, value: Any, scope: Values, cwd: str) -> Any:
        return self._convert(evaluate(value, scope))


class Paths(Formula):
    """Describes a key that takes one path or several. A relative path starts at the job's `cwd`."""

    def resolve(self, value: Any, scope: Values, cwd: str) -> Any:
        chosen = choose(value, scope)
        found = super().resolve([*map(_at_home, chosen)] if isinstance(chosen, list) else _at_home(chosen), scope, cwd)
        if isinstance(found, tuple):
            return tuple(_locate(path, cwd) for path in found)
        return found and _locate(found, cwd)


class Inputs(Formula):
    """Describes the `inputs` key: file patterns relative to the job's `cwd`, where a leading `!` excludes files."""

    def resolve(self, value: Any, scope: Values, cwd: str) -> Any:
        found = PATHS.resolve(value, scope, ".")
        if "!" in found:
            raise BadValue("a `!` needs a pattern after it")
        return tuple(
            "!" + _locate(os.path.expanduser(path[1:]), cwd) if path[0] == "!" else _locate(path, cwd) for path in found
        )


class Condition(Kind):
    """Describes a key such as `when`, which takes an expression that is true or false for each job."""

    def settings(self, value: Any) -> Settings:
        yield (), ExpressionText(value)

    def resolve(self, value: Any, scope: Values, cwd: str) -> bool:
        return bool(parse_expression(value).evaluate(scope))


class Allowance(Kind):
    """Describes the `allow_failure` key, which takes true, false, or a table with `when` or `error`."""

    def settings(self, value: Any) -> Settings:
        if isinstance(value, dict) and "when" in value:
            yield ("when",), ExpressionText(value["when"])

    def problems(self, value: Any) -> Iterator[BadValue]:
        if value == {}:
            yield BadValue("give `when`, `error` or both, or write `true`")
        elif isinstance(value, dict) and "error" in value:
            problems = list(Patterns(shapes.TEXT, groups=0).problems(value["error"]))
            if not problems and re.search(value["error"], ""):
                problems.append(BadValue("this matches every failure; name the error, or leave `error` out"))
            yield from (problem.under("error") for problem in problems)

    def resolve(self, value: Any, scope: Values, cwd: str) -> bool:
        if not isinstance(value, dict):
            return bool(value)
        return "when" not in value or bool(parse_expression(value["when"]).evaluate(scope))


class CommandKind(Kind):
    """Describes a key such as `run`, which takes a shell command as one string or as a list of parts."""

    def settings(self, value: Any) -> Settings:
        if isinstance(value, str):
            yield (), value
            return
        for index, part in enumerate(value):
            yield (index,), part if isinstance(part, str) else part["arg"]
            if isinstance(part, dict) and "when" in part:
                yield (index,), ExpressionText(part["when"])

    def resolve(self, value: Any, scope: Values, cwd: str) -> str:
        parts = [
            parse_template(part if isinstance(part, str) else part["arg"])
            for part in several(value)
            if isinstance(part, str) or "when" not in part or parse_expression(part["when"]).evaluate(scope)
        ]
        if not (command := render_command(parts, scope)).strip():
            raise BadValue("the command is empty; to leave a job out, use `when`")
        return command


class Patterns(Kind):
    """Describes a key that takes a regular expression or, as `fail_on` does, a list of them."""

    def __init__(self, schema: Schema, groups: int) -> None:
        super().__init__(schema)
        self._groups = groups

    def problems(self, value: Any) -> Iterator[BadValue]:
        for pattern in value if isinstance(value, list) else [value]:
            try:
                if re.compile(pattern).groups < self._groups:
                    yield BadValue("put ( ) around the part that is the number")
            except (re.error, OverflowError, RecursionError) as error:
                yield BadValue(f"not a regular expression: {error}")

    def resolve(self, value: Any, scope: Values, cwd: str) -> Any:
        return tuple(several(value)) if "anyOf" in self.schema else value


class Record(Kind):
    """Describes a TOML table with a fixed set of keys."""

    def __init__(
        self,
        required: list[str],
        keys: Mapping[str, Key],
        check: Callable[[Mapping[str, Any]], Iterable[BadValue]] = lambda table: (),
    ) -> None:
        """`check` gets the whole table, so it can find errors such as two keys that conflict."""
        super().__init__(
            shapes.table(required, {name: (key.kind.schema, key.description) for name, key in keys.items()})
        )
        self.keys, self._check = keys, check

    def settings(self, value: Any) -> Settings:
        for name, item in value.items():
            yield from _under(name, self.keys[name].kind.settings(item))

    def problems(self, value: Any) -> Iterator[BadValue]:
        for name, item in value.items():
            yield from (problem.under(name) for problem in self.keys[name].kind.problems(item))
        yield from self._check(value)

    def resolve(self, value: Any, scope: Values, cwd: str) -> dict[str, Any]:
        resolved = {}
        for name, item in value.items():
            try:
                resolved[name] = self.keys[name].kind.resolve(item, scope, cwd)
            except BadValue as error:
                raise error if error.path else BadValue(f"{name}: {error.message}") from None
        return resolved


class Records(Kind):
    """Describes a key such as `agree`, which takes one table or a list of them. `build` makes an object of each."""

    def __init__(self, entry: Record, build: Callable[[dict[str, Any]], Any]) -> None:
        super().__init__(shapes.either(shapes.list_of(entry.schema), entry.schema))
        self._entry, self._build = entry, build

    def settings(self, value: Any) -> Settings:
        if isinstance(value, dict):
            yield from self._entry.settings(value)
            return
        for index, item in enumerate(value):
            yield from _under(index, self._entry.settings(item))

    def resolve(self, value: Any, scope: Values, cwd: str) -> tuple[Any, ...]:
        return tuple(self._build(self._entry.resolve(item, scope, cwd)) for item in several(value))


class Named(Kind):
    """Describes a table such as `metrics`, whose keys the user chooses. `build` makes an object of each entry."""

    def __init__(
        self,
        entry: Kind,
        names: Schema = shapes.NAME,
        build: Callable[[str, Any], Any] = lambda *pair: pair,
        **more: Any,
    ) -> None:
        super().__init__(shapes.table_of(entry.schema, names, **more))
        self._entry, self._build = entry, build

    def settings(self, value: Any) -> Settings:
        for name, item in value.items():
            yield from _under(name, self._entry.settings(item))

    def problems(self, value: Any) -> Iterator[BadValue]:
        for name, item in value.items():
            yield from (problem.under(name) for problem in self._entry.problems(item))

    def resolve(self, value: Any, scope: Values, cwd: str) -> tuple[Any, ...]:
        built = []
        for name, item in value.items():
            try:
                built.append(self._build(name, self._entry.resolve(item, scope, cwd)))
            except BadValue as error:
                raise error if error.path else BadValue(f"{name}: {error.message}") from None
        return tuple(built)


def several(value: Any) -> list[Any]:
    """Returns `value` as a list without empty strings. For example, "a" gives ["a"], and "" gives []."""
    return [item for item in (value if isinstance(value, list) else [value]) if item != ""]


def to_text(value: Any) -> str | None:
    if "\0" in (text := as_text(value)):
        raise BadValue("this cannot hold a NUL character")
    return text or None


def to_path(value: Any) -> str | None:
    """Returns the value as a path, or `None` if it is empty."""
    text = to_text(value)
    # File names on disk are taken to be UTF-8, whatever the locale.
    return text and os.fsdecode(text.encode(errors="surrogateescape"))


def to_paths(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(to_path, several(value))))


def to_number(value: Any) -> float | None:
    """Returns the value as a number, or `None` if it is the empty string."""
    number = parse_number(value) if isinstance(value, str) else value
    if value != "" and (isinstance(number, bool) or not isinstance(number, int | float) or math.isnan(number)):
        raise BadValue(f"{value!r} is not a number")
    return number


def to_amount(value: Any) -> float | None:
    if (amount := to_number(value)) is not None and not 0 <= amount < math.inf:
        raise BadValue("must be 0 or more, and finite")
    return amount


def to_margin(value: Any) -> str | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    # Adding 0 turns a number that was typed as `1_000` into a plain 1000.
    text = str(value + 0) if is_number else re.sub(r"\s+%$", "%", as_text(value).strip())
    if text and not is_margin(text):
        raise BadValue(f'{value!r} is not like 0.01 or "5%"')
    return text or None


def to_unit(value: Any) -> str | None:
    if (unit := to_text(value)) and not is_unit(unit):
        raise BadValue(f"{unit!r} is not a unit of time, size or rate, such as ms, MiB, it/s or s/it")
    return unit


def to_seconds(value: Any) -> float | None:
    if (seconds := to_number(value)) is not None and seconds <= 0:
        raise BadValue("must be more than 0")
    return seconds


def to_count(value: Any) -> int:
    if (count := to_number(value) or 0) < 0 or not isinstance(count, int):
        raise BadValue("must be a whole number, 0 or more")
    return count


def to_repeats(value: Any) -> int:
    if (count := 1 if value == "" else to_number(value) or 0) < 1 or not isinstance(count, int):
        raise BadValue("must be a whole number, 1 or more")
    return count


def to_processors(value: Any) -> int | None:
    return to_repeats(value) if value != "" else None


def to_cards(value: Any) -> GpuRequest:
    if (count := to_count(value)) > _MOST_CARDS:
        raise BadValue(f"a job may ask for {_MOST_CARDS:,} cards")
    return GpuRequest(tuple(map(str, range(count))))


def to_bytes(value: Any) -> int | None:
    return parse_size(as_text(value)) if value != "" else None


def _is_absolute(path: str) -> bool:
    """Says whether the path is absolute, or starts with a placeholder for an absolute path, such as `@job.dir@`."""
    return path.startswith("/") or _FOLDER_PLACEHOLDER.match(path) is not None


def _at_home(written: Any) -> Any:
    """Replaces a leading `~/` with the home folder, in a path as written in the matrix file."""
    # Templates are not filled in yet, so a `~/` that comes from a var stays text.
    if isinstance(written, str) and (written == "~" or written.startswith("~/")):
        return escape(os.path.expanduser("~")) + written[1:]
    return written


def _locate(path: str, cwd: str) -> str:
    return path if cwd == "." or _is_absolute(path) else f"{cwd}/{path}"


def _under(name: str | int, settings: Settings) -> Settings:
    return (((name, *path), setting) for path, setting in settings)


FLAG = Kind(shapes.FLAG)
_ALLOWANCE_KEYS = {
    "when": (shapes.TEXT, "An expression that holds for the jobs that may fail."),
    "error": (shapes.TEXT, "A regular expression for the only error that is allowed."),
}
ALLOWANCE = Allowance(shapes.either(shapes.FLAG, shapes.table([], _ALLOWANCE_KEYS)))
SCALAR = Formula("scalar", to_text)
TEXT = Formula("text", to_text)
UNIT = Formula("text", to_unit)
NUMBER = Formula("number", to_number)
AMOUNT = Formula("number", to_amount)
MARGIN = Formula("number", to_margin)
COUNT = Formula("count", to_count)
PATH = Paths("text", to_path)
PATHS = Paths("paths", to_paths)
