"""Parses a step's `gpus`, such as `0,1`, or `host1,host2;0,1` for several machines."""

import re
from functools import lru_cache

from tipc.model.job import GpuRequest
from tipc.model.values import BadValue

_CARD = re.compile(r"[0-9]+")
_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")


@lru_cache(maxsize=1024)
def parse_gpus(text: str) -> GpuRequest:
    if text.strip() in ("-1", ""):
        return GpuRequest()
    before, semicolon, after = text.rpartition(";")
    cards = tuple(card.strip() for card in after.split(","))
    hosts = tuple(host.strip() for host in before.split(",")) if semicolon else ()
    if not all(map(_CARD.fullmatch, cards)) or not all(map(_HOST.fullmatch, hosts)):
        raise BadValue(f"{text!r} is not a GPU list; write -1 (none), 0, 0,1 or ip,ip;0,1")
    if len(set(cards)) < len(cards):
        raise BadValue(f"the GPU list {text!r} names a card twice")
    return GpuRequest(cards, hosts)
