"""Tells a skipped subtest from a skipped test, which look alike in pytest's JUnit file.

pytest itself shows a test as passed if only a subtest was skipped.
"""

import ast
import re
from typing import TypeGuard

from tipc.judging.files import Unusable, opened

_PLACE = re.compile(r"(.+?\.py):([0-9]{1,9}): (.*)", re.DOTALL)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Sources:
    """Parses test files, without running them, to tell whether a skip came from inside a subtest."""

    def __init__(self) -> None:
        self._path = ""
        self._functions: list[_Function] = []

    def skips_subtest(self, test: str, skip: str) -> bool | None:
        """Says whether just a subtest was skipped, rather than the whole test. Returns `None` if it cannot tell.

        `skip` is pytest's text for the skip, in the form `path:line: reason`.
        """
        if not (place := _PLACE.match(skip)):
            return None
        line, name = int(place[2]), test.partition("[")[0]
        for function in self._functions_in(place[1]):
            first = min(node.lineno for node in (function, *function.decorator_list))
            if function.name == name and first <= line <= (function.end_lineno or 0):
                blocks = [node for node in ast.walk(function) if _is_subtest(node)]
                if line > function.lineno:
                    return any(block.lineno <= line <= (block.end_lineno or 0) for block in blocks)
                # unittest always gives the test's first line, so find the call by its reason.
                calls = _skips(function, place[3])
                return bool(calls) and calls <= {call for block in blocks for call in _skips(block, place[3])}
        return None

    def _functions_in(self, path: str) -> list[_Function]:
        if path != self._path:
            self._path = path
            try:
                with opened(path, path) as file:
                    self._functions = [node for node in ast.walk(ast.parse(file.read())) if isinstance(node, _Function)]
            except (Unusable, SyntaxError, ValueError, RecursionError):
                self._functions = []
        return self._functions


def _is_subtest(node: ast.AST) -> TypeGuard[ast.With]:
    return isinstance(node, ast.With) and any(
        re.match(r"(\w+\.subTest|subtests\.test)\(", ast.unparse(item.context_expr)) for item in node.items
    )


def _skips(scope: ast.AST, reason: str) -> set[ast.Call]:
    """Returns the calls in `scope`, such as `pytest.skip(...)`, that could have given this reason for a skip."""
    return {
        call
        for call in ast.walk(scope)
        if isinstance(call, ast.Call)
        and "skip" in ast.unparse(call.func).lower()
        and not (call.args and isinstance(given := call.args[-1], ast.Constant) and given.value != reason)
    }
