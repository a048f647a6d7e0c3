"""Holds the options that say which jobs of a plan are wanted."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tipc.errors import TipcError


@dataclass(frozen=True)
class Selection:
    where: tuple[str, ...] = ()  # All of these must hold.
    steps: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    pairwise: bool = False
    lengths: str | None = None  # This JSON report has the times by which shards are balanced.
    since: str | None = None  # The session turns this git ref into `only`.

    @classmethod
    def of(
        cls,
        where: str | Sequence[str] = (),
        steps: str | Sequence[str] = (),
        only: str | Sequence[str] = (),
        shard: Sequence[int] | None = None,
        pairwise: bool = False,
        lengths: str | None = None,
        since: str | None = None,
    ) -> Self:
        if shard and not 1 <= shard[0] <= shard[1]:
            raise TipcError(f"there is no shard {shard[0]}/{shard[1]}; K/N needs K from 1 to N")
        if lengths is not None and not shard:
            raise TipcError("--lengths balances shards, so it needs --shard; the order of jobs comes from the history")
        if since == "":
            raise TipcError("--since is empty; name a branch or a commit")
        part = (shard[0], shard[1]) if shard else None
        return cls(_several(where), _several(steps), _several(only), part, pairwise, lengths, since)

    @property
    def filters(self) -> bool:
        return bool(self.where or self.steps or self.only)

    @property
    def is_partial(self) -> bool:
        return self.filters or self.pairwise or self.shard is not None


def equalities(expression: str) -> list[str]:
    """Returns the `==` and `!=` terms of an `and` expression. `a == 1 and b > 2` gives `["a == 1"]`."""
    try:
        whole = ast.parse(source := expression.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return []
    terms = whole.values if isinstance(whole, ast.BoolOp) and isinstance(whole.op, ast.And) else []
    texts = (ast.get_source_segment(source, term) or "" for term in terms)
    return [text for text in texts if re.fullmatch(r"\w+ *[=!]= *([\w.-]+|'[^']*'|\"[^\"]*\")", text)]


def _several(words: str | Sequence[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)
