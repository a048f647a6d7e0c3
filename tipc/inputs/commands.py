"""Reads off a command which scripts and config files it names, and which files it plainly writes."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

_SUFFIXES = "py|pyx|ipynb|sh|bash|zsh|pl|rb|r|jl|lua|js|mk|json|jsonnet|ya?ml|toml|cfg|conf|ini|gin|env|prototxt|pbtxt"
# Whole words, so that `large.json`, `confusion.json` and all that lies under /opt are none.
_CONFIG_WORD = r"(?:config|(?<![a-z])(?:conf|cfg|h?param(?:eter)?|setting|arg|option|opt(?!/))s?(?![a-z]))"
sounds_like_a_config = re.compile(_CONFIG_WORD, re.IGNORECASE).search
_HAS_SUFFIX = re.compile(rf"\.(?:{_SUFFIXES})$", re.IGNORECASE).search
_IS_CONFIG_OPTION = re.compile(r"-c|-{0,2}(?:\w+[-_.])?(?:config|cfg|conf)(?:[-_](?:file|path))?").fullmatch
_IS_OUTPUT_OPTION = re.compile(
    r"-o|-{0,2}(?:\w+[-_.])?(?:out|output|save|dump|report|results?|log)(?:[-_]\w+)?"
).fullmatch
_IS_PYTHON = re.compile(r"python[0-9.]*|torchrun|pypy[0-9.]*").fullmatch
_IS_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=").match
_PLAIN_ASSIGNMENT = re.compile(r"""(?<![^\s;&(])([A-Za-z_]\w*)=(["']?)([^\s;&|()<>"'`]+)\2(?![^\s;&|)])""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
_CURRENT_FOLDER = re.compile(r"\$(?:PWD\b|\{PWD\}|\(pwd\))|`pwd`")
_UNKNOWN_PART = re.compile(r"\$\w+|\$\{[^{}]*\}|\{[^{}]*(?:,|\.\.)[^{}]*\}")  # a variable, or a list in braces
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_SHELLS = ("bash", "sh", "zsh", "dash", "source", ".")
_BEFORE_A_PROGRAM = ("if", "then", "else", "elif", "do", "while", "until", "!", "{", "exec", "env", "time", "nohup")
_WRAPPERS = ("timeout", "nice", "taskset", "numactl", "stdbuf", "sudo", "srun", "mpirun", "mpiexec", "xvfb-run")
_WRITE_ALL, _WRITE_LAST = ("rm", "mv", "tee", "truncate"), ("cp", "ln", "install", "rsync")
MAY_WRITE = re.compile(rf">|\b(?:sed|{'|'.join(_WRITE_ALL + _WRITE_LAST)})\b").search
_NEEDS_A_LEXER = re.compile(r"""["'\\();<>|&\n]""").search
_IS_COMMAND_OPTION = re.compile(r"-\w*c").fullmatch
_PUNCTUATION = "();<>|&\n"
_LONGEST = 100_000  # characters of a command that are looked at; the standard lexer is slow on long words


class Named(NamedTuple):
    read: list[str]
    written: list[str]
    edited: list[str]  # those of `written` that it changes in place, so that what they held still counts
    outputs: list[str]  # those of `read` that follow an option such as `--out`, and so are probably written


def _nothing() -> Named:
    return Named([], [], [], [])


def named_files(command: str, cwd: str, env: Mapping[str, str]) -> Named:
    """Paths from the current folder. They need not exist."""
    named, text = _nothing(), command[:_LONGEST]
    text = _COMMENT_LINE.sub("", text) if "#" in text else text
    values = _variables(text, env) if "$" in text or "PYTHONPATH=" in text else env
    named.read.extend(_path(cwd, _expanded(value, {})) for value in env.values() if _is_script_or_config(value))
    search_path = _expanded(values.get("PYTHONPATH") or os.environ.get("PYTHONPATH", ""), {})
    roots = ["", *(root for root in search_path.split(":") if root and "$" not in root)]
    _add(named, _expanded(text, values), [cwd], roots)
    return named


def _variables(text: str, env: Mapping[str, str]) -> dict[str, str]:
    """With those that the command sets. One that it gives several values stays a variable."""
    values, assigned = {name: _expanded(value, {}) for name, value in env.items()}, set()
    for name, _, value in _PLAIN_ASSIGNMENT.findall(text):
        values[name] = f"${name}" if name in assigned else _expanded(value, values)
        assigned.add(name)
    return values


def _expanded(text: str, values: Mapping[str, str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return values.get(name) or os.environ.get(name) or found[3] or found[0]

    return _VARIABLE.sub(value_of, _CURRENT_FOLDER.sub(".", text))[:_LONGEST] if "$" in text or "`" in text else text


def _add(named: Named, text: str, folders: list[str], roots: list[str]) -> None:
    """A `cd` may hold for only part of the command, so each name is taken from every folder that it was in."""
    for words, redirected in _simple_commands(text):
        read, written, edited, outputs = _roles(words, roots)
        named.read.extend(_path(folder, _pattern(word)) for word in read + redirected.read for folder in folders)
        named.outputs.extend(_path(folder, _pattern(word)) for word in outputs for folder in folders)
        named.written.extend(_path(folders[-1], word) for word in written + redirected.written)
        named.edited.extend(_path(folders[-1], word) for word in edited)
        if words[1:] and words[0] in ("cd", "pushd") and len(folders) < 8:
            folders = [*folders, _path(folders[-1], words[1])]
        for before, word in pairwise(words):
            if _IS_COMMAND_OPTION(before) and any(os.path.basename(each) in _SHELLS for each in words):
                _add(named, word, folders, roots)


def _simple_commands(text: str) -> Iterator[tuple[list[str], Named]]:
    """The words of each, and the files of its redirections."""
    words, redirected, operator = list[str](), _nothing(), ""
    for token in (*_tokens(text.replace("\\\n", "")), ";"):
        if token.strip(_PUNCTUATION):
            if operator:
                (redirected.written if ">" in operator else redirected.read).extend([token] * (operator != "<<"))
            elif words or token not in _BEFORE_A_PROGRAM:
                words.append(token)
            operator = ""
        elif "<" in token or ">" in token:
            operator = token
        elif token:
            yield words, redirected._replace(read=list(filter(_is_script_or_config, redirected.read)))
            words, redirected, operator = [], _nothing(), ""


def _tokens(text: str) -> list[str]:
    if not _NEEDS_A_LEXER(text):
        return text.split()
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:  # a lone quotation mark, as in a comment or a here-document
        return re.findall(r"""[();<>|&\n]+|[^\s();<>|&"']+""", text)


def _roles(words: list[str], roots: list[str]) -> Named:
    """`roots` are the folders in which Python looks for modules."""
    read, written, edited, outputs = named = _nothing()
    start = next((index for index, word in enumerate(words) if not _IS_ASSIGNMENT(word)), len(words))
    program = os.path.basename(words[start]) if words[start:] else ""
    operands = [word for word in words[start + 1 :] if not word.startswith("-")]
    is_editing = program == "sed" and any(re.match(r"-\w*i|--in-place", word) for word in words)
    if program in _WRITE_ALL or program == "touch" or is_editing:
        written += operands * (program != "touch")  # that leaves the content as it is
        edited += [word for word in operands if is_editing and (_is_script_or_config(word) or os.path.isfile(word))]
        return named
    if program in _WRITE_LAST:
        written += operands[-1:]
    elif program in _WRAPPERS:
        read += [word for word in operands if word.startswith(("./", "../"))][:1]
    elif program and "/" in words[start] and not _IS_PYTHON(program):
        read.append(words[start])
    runs_python = awaits_script = False
    for before, word in pairwise(["", *words]):
        option, value = word.split("=", 1) if "=" in word else (before, word)
        is_python = bool(_IS_PYTHON(name := os.path.basename(before)))
        runs_python |= is_python
        awaits_script = (
            is_python or name in _SHELLS or (awaits_script and before[0:1] == "-" and before[-1] not in "cm")
        )
        value = value.partition("::")[0].removeprefix("@")  # one test of a file, and a file of arguments
        if before == "-m" and runs_python:
            module = word.replace(".", "/")
            read += [os.path.join(root, module + ending) for root in roots for ending in (".py", "/__main__.py")]
        elif _is_script_or_config(value) or (_IS_CONFIG_OPTION(option) and " " not in value):
            read += [
                value,
                *filter(_is_script_or_config, value.split(",") if "," in value and "{" not in value else ()),
            ]
            outputs += [value] if _IS_OUTPUT_OPTION(option) else []
        elif awaits_script and word[:1] != "-":
            read.append(word)
    return named


def _is_script_or_config(word: str) -> bool:
    if word.endswith((".txt", ".xml")):  # most of these hold data or results
        return bool(sounds_like_a_config(word) or re.search("requirements|constraints", word))
    return bool(_HAS_SUFFIX(word))


def _pattern(word: str) -> str:
    """Of a script or config whose name only the shell will know, as in a loop, all that it could be count."""
    return _UNKNOWN_PART.sub("*", word) if ("$" in word or "{" in word) and _is_script_or_config(word) else word


def _path(folder: str, word: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(word)))
