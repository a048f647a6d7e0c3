"""Rewrites the script's `$((…))` as matrix expressions, which read better than a table of their results."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from tipc.matrix.expression import parse_expression
from tipc.model.values import BadValue

_SUM = re.compile(r"\$\(\(((?:[\w\s${}*/%+-]|\([\w\s${}*/%+-]*\))+)\)\)")
_TOKEN = re.compile(r"\w+|\*\*|[*/%()+-]")


class Arithmetic:
    def __init__(self, script: str = "", whole_number_axes: Collection[str] = ()) -> None:
        self._sums = [_TOKEN.findall(text) for text in dict.fromkeys(_SUM.findall(script))]
        self._axes = whole_number_axes

    def template(
        self, texts: Sequence[str], params: Sequence[Mapping[str, str]], variables: Mapping[str, str]
    ) -> str | None:
        """Finds the `$((…))` in the script that computed the numbers in `texts`. Returns it as a template, or `None`.

        `texts` has one number per job, and `params` has each job's axis values. If the jobs with n=1 and n=2 got 512
        and 256, then `$((512 / n))` fits, and becomes `{{ 512 // n }}`. `variables` has the script's other variables.
        """
        if not all(re.fullmatch(r"-?[0-9]+", text) for text in texts):
            return None
        axes = [name for name in params[0] if name in self._axes]
        rows = [{name: int(row[name]) for name in axes} for row in params]
        for source in self._expressions(axes, variables):
            try:
                evaluate = parse_expression(source).evaluate
                if all(str(evaluate(row)) == text for row, text in zip(rows, texts, strict=True)):
                    return f"{{{{ {source} }}}}"
            except BadValue:  # The expression may divide by zero.
                continue
        return None

    def _expressions(self, axes: list[str], variables: Mapping[str, str]) -> Iterator[str]:
        for tokens in self._sums:
            words = [each if each in axes else "//" if each == "/" else variables.get(each, each) for each in tokens]
            if all(each in axes or re.fullmatch(r"0|[1-9][0-9]*|[*/%()+-]+", each) for each in words):
                yield " ".join(words).replace("( ", "(").replace(" )", ")")
