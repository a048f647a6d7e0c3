"""Lists every word of a command that may name a file, a module or a program. It would rather list too many."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Protocol

from tipc.shell.words import QUOTED, tokenizer

_IS_PLAIN = re.compile(r"[\w ./+-]*").fullmatch
_TOKEN = tokenizer(r"\s")  # The CR of a Windows line ending is not part of a name.
_ASSIGNMENT = re.compile(r"""(?<![^\s;&("'])([A-Za-z_]\w*)=["']?([^\s;&|()<>"'`]*)""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
_CURRENT_FOLDER = re.compile(r"\$(?:PWD\b|\{PWD\}|\(pwd\))|`pwd`")
_AFTER_A_SUBSTITUTION = re.compile(r'(?<=[)`])(?="?/)')
_UNKNOWN_PART = re.compile(r"(?:\$\w+|\$\{[^{}]*\}|\{[^{}]*(?:,|\.\.)[^{}]*\})+")
_SEPARATOR = re.compile(r"[=,:\[\]{}]|^@")


class _Job(Protocol):
    @property
    def texts(self) -> list[str]: ...
    @property
    def env(self) -> Mapping[str, str]: ...


def words_of(job: _Job) -> list[str]:
    """Returns the words of all the job's commands, and the values of its variables."""
    return [word for text in job.texts if text for word in words_in(text, job.env)] + [*job.env.values()]


def words_in(text: str, env: Mapping[str, str], *, with_outputs: bool = False) -> list[str]:
    """Returns the words of shell text, with quotes removed and known variables expanded.

    It also looks inside words: `--config=a.yaml` gives `a.yaml` too, and `bash -c 'python x.py'` gives `x.py` too. The
    target of a redirection such as `> out.txt` is listed only with `with_outputs`.
    """
    if _IS_PLAIN(text):
        return text.split()
    text = text.replace("\\\n", "")
    if "$" in text or "`" in text:
        text = _AFTER_A_SUBSTITUTION.sub("${}", _filled(text, env))
    return list(_split(text, with_outputs))


def _split(text: str, with_outputs: bool) -> Iterator[str]:
    is_target = False
    for found in _TOKEN.finditer(text):
        token = found[0]
        if not is_target and not found["operator"]:
            # Backslashes in double quotes stay, since the word is split once more below.
            word = QUOTED.sub(lambda piece: piece["escaped"] or piece["single"] or piece["double"] or "", token)
            yield word
            if word != token and not re.fullmatch(r"[\w./-]*", word):
                yield from _split(word, with_outputs)
            elif _SEPARATOR.search(word):
                parts = word.partition("=")[2], *_SEPARATOR.split(re.sub(r"\$\{[^{}]*\}", "$_", word))
                yield from filter(None, dict.fromkeys(parts))
        is_target = token in (">>", ">&") if with_outputs else token[0] == ">"


def _filled(text: str, env: Mapping[str, str]) -> str:
    """Expands each `$NAME` whose value is known from `env`, the environment, or an assignment in the text itself."""
    assigned: dict[str, str] = {}

    def value_of(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return assigned.get(name) or env.get(name) or os.environ.get(name) or found[3] or found[0]

    text = _CURRENT_FOLDER.sub(".", text)
    for name, value in _ASSIGNMENT.findall(text):
        # A variable that the text assigns more than once has no single value, so it stays unexpanded.
        is_unknown = name in assigned or value in ("", "$")
        assigned[name] = f"${{{name}}}" if is_unknown else _VARIABLE.sub(value_of, value)
    return _VARIABLE.sub(value_of, text)


def rough_words(text: str) -> list[str]:
    """Splits text at blanks, quotes, operators and `=`. Unlike `words_in`, it suits a script in any language."""
    return re.findall(r"""[^\s'"`;&|<>()=]+""", text)


def as_glob(word: str) -> str:
    """Turns a word into a glob, with `*` for each variable or brace list: `$dir/a.py` becomes `*/a.py`.

    Returns "" for a word such as `$dir/$name`, which has no fixed part to identify a file by.
    """
    if "$" in word or "{" in word:
        word = _UNKNOWN_PART.sub("*", word)
        word *= bool(re.search(r"\w", word))
    return os.path.expanduser(word) if word[:1] == "~" else word
