"""A job that names its own cards would leave those that it has leased, and run on another job's."""

import re
from collections.abc import Mapping

from tipc.model.job import CARDS_VARIABLE
from tipc.model.values import BadValue

_NAME = (
    r"(?:(?:CUDA|HIP|ROCR|ASCEND_RT|ASCEND|XPU|MLU|MUSA|HABANA|TPU)_VISIBLE_(?:DEVICES|MODULES|CHIPS)"
    r"|NEURON_RT_VISIBLE_CORES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)"
)
_WORD = r"""(?>(?:"[^"]*"|'[^']*'|\$\([^)]*\)|[^\s;&|)"'])*)"""
_GAP = r"(?:[ \t]|\\\n)"
# Where bash or `env` takes NAME=value as a setting, and not as the argument of a program such as `echo`.
_START = (
    r"""(?:\A|[\n;&|({!`]|\bin\s+[^\s()]+\)|;;\s*[^\s()]+\)|(?:sh\s+-\w*c|eval)\s+["']"""
    r"|\b(?:then|else|do|if|elif|while|until|time|sudo|export|env(?:\s+-u\s+\w+)*|declare)\s)"
)
_SETTINGS = re.compile(rf"""{_START}(?>{_GAP}*)((?>(?:(?:["']?\w+=|-){_WORD}["']?(?>{_GAP}*))+))""")
_SETTING = re.compile(rf"(?<![\w-])({_NAME})=({_WORD})")
_UNSETTING = re.compile(rf"(?:\bunset(?: +[\w-]+)*?|\benv(?: +[\w=-]+)*? +(?:-u|--unset))[ =]+({_NAME})\b")
_READING = re.compile(rf"\$\{{?{_NAME}")
_NO_CARD = ("", "-1")
_ADVICE = "so the job would not use the cards that it is given; leave that to tipc, or write {{ job.gpus }}"

mentions_cards = re.compile(_NAME).search
is_cards_variable = re.compile(_NAME).fullmatch


def check_command(command: str, with_other_cards: str) -> None:
    """A value that follows the job's cards differs between the two. To hide all cards does no harm."""
    for match in _UNSETTING.finditer(command):
        raise BadValue(f"this unsets {match[1]}, {_ADVICE}")
    may_follow = command != with_other_cards or _READING.search(command)
    for (name, value), (_, other) in zip(_settings(command), _settings(with_other_cards), strict=False):
        is_computed = may_follow and ("$" in value or "`" in value)
        if value == other and value.strip("'\"") not in _NO_CARD and not is_computed:
            raise BadValue(f"this sets {name}, {_ADVICE}")


def check_variable(name: str, env: Mapping[str, str], with_other_cards: Mapping[str, str]) -> None:
    if env[name] == with_other_cards[name] and env[name] not in _NO_CARD:
        effect = "which the job's own cards replace; remove it, or write {{ job.gpus }}"
        raise BadValue(f"this sets {name}, {effect if name == CARDS_VARIABLE else _ADVICE}")


def _settings(command: str) -> list[tuple[str, str]]:
    return [setting for words in _SETTINGS.findall(command) for setting in _SETTING.findall(words)]
