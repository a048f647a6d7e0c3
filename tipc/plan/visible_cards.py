"""Refuses a job that gets cards from tipc but also sets CUDA_VISIBLE_DEVICES, and so could use another job's card."""

import re
from collections.abc import Mapping

from tipc.model.job import CARDS_VARIABLE
from tipc.model.values import BadValue
from tipc.shell.assignments import assignments, first_unset
from tipc.shell.words import variables_in

_NAME = (
    r"(?:(?:CUDA|HIP|ROCR|ASCEND_RT|ASCEND|XPU|MLU|MUSA|HABANA|TPU)_VISIBLE_(?:DEVICES|MODULES|CHIPS)"
    r"|NEURON_RT_VISIBLE_CORES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)"
)
_NO_CARD = ("", "-1")
_ADVICE = "so the job would not use the cards that it is given; leave that to tipc, or write {{ job.gpus }}"

mentions_cards = re.compile(_NAME).search
is_cards_variable = re.compile(_NAME).fullmatch


def check_command(command: str, with_other_cards: str) -> None:
    """Refuses a command that hard-codes its cards, as `CUDA_VISIBLE_DEVICES=0 python …` does.

    `with_other_cards` is the same command, filled in with a different `job.gpus`. If the variable has the same value in
    both commands, it is hard-coded.
    """
    if unset := first_unset(command, _NAME):
        raise BadValue(f"this unsets {unset}, {_ADVICE}")
    may_follow = command != with_other_cards or any(map(is_cards_variable, variables_in(command)))
    pairs = zip(assignments(command, _NAME), assignments(with_other_cards, _NAME), strict=False)
    for (name, value), (_, other) in pairs:
        is_computed = may_follow and ("$" in value or "`" in value)
        # Hiding all cards is allowed.
        if value == other and value.strip("'\"") not in _NO_CARD and not is_computed:
            raise BadValue(f"this sets {name}, {_ADVICE}")


def check_variable(name: str, env: Mapping[str, str], with_other_cards: Mapping[str, str]) -> None:
    if env[name] == with_other_cards[name] and env[name] not in _NO_CARD:
        effect = "which the job's own cards replace; remove it, or write {{ job.gpus }}"
        raise BadValue(f"this sets {name}, {effect if name == CARDS_VARIABLE else _ADVICE}")
