"""The words of a job's commands, any of which may name a file, a module or a program."""

import os
import re
from collections.abc import Iterator, Mapping

from tipc.model.job import Job

_IS_PLAIN = re.compile(r"[\w ./+-]*").fullmatch
_QUOTED = r"""\\(.)|'([^']*)'|"((?>(?:\\.|[^"\\])*))\""""
_TOKEN = re.compile(rf""">[>|&]?|[;&|()<`]|(?:[^\s'"\\;&|()<>`]|{_QUOTED})+""", re.DOTALL)
_ASSIGNMENT = re.compile(r"""(?<![^\s;&("'])([A-Za-z_]\w*)=["']?([^\s;&|()<>"'`]*)""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
_CURRENT_FOLDER = re.compile(r"\$(?:PWD\b|\{PWD\}|\(pwd\))|`pwd`")
_AFTER_A_SUBSTITUTION = re.compile(r'(?<=[)`])(?="?/)')
_SEPARATOR = re.compile(r"[=,:\[\]{}]|^@")


def words_of(job: Job) -> list[str]:
    """Without their quotes, with known variables filled in, and without the target of a `>`."""
    return [word for text in job.texts if text for word in words_in(text, job.env)] + [*job.env.values()]


def words_in(text: str, env: Mapping[str, str]) -> list[str]:
    """A word that has parts, such as `--config=a.yaml` or what follows `bash -c`, is followed by those."""
    if _IS_PLAIN(text):
        return text.split()
    text = text.replace("\\\n", "")
    if "$" in text or "`" in text:
        text = _AFTER_A_SUBSTITUTION.sub("${}", _filled(text, env))
    return list(_split(text))


def _split(text: str) -> Iterator[str]:
    is_target = False
    for token in (found[0] for found in _TOKEN.finditer(text)):
        if not is_target and token[0] not in ">;&|()<`":
            word = re.sub(_QUOTED, lambda found: found[1] or found[2] or found[3] or "", token, flags=re.DOTALL)
            yield word
            if word != token and not re.fullmatch(r"[\w./-]*", word):
                yield from _split(word)
            elif _SEPARATOR.search(word):
                parts = word.partition("=")[2], *_SEPARATOR.split(re.sub(r"\$\{[^{}]*\}", "$_", word))
                yield from filter(None, dict.fromkeys(parts))
        is_target = token[0] == ">"


def _filled(text: str, env: Mapping[str, str]) -> str:
    """A variable to which the text gives several values stays as it is."""
    assigned: dict[str, str] = {}

    def value_of(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return assigned.get(name) or env.get(name) or os.environ.get(name) or found[3] or found[0]

    text = _CURRENT_FOLDER.sub(".", text)
    for name, value in _ASSIGNMENT.findall(text):
        is_unknown = name in assigned or value in ("", "$")
        assigned[name] = f"${{{name}}}" if is_unknown else _VARIABLE.sub(value_of, value)
    return _VARIABLE.sub(value_of, text)
