"""Reads off a command which scripts and config files it names, and which files it plainly writes."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

_SUFFIXES = "py|pyx|ipynb|sh|bash|zsh|pl|rb|r|jl|lua|js|mk|json|jsonnet|ya?ml|toml|cfg|conf|ini|gin|env|prototxt|pbtxt"
_IS_SCRIPT_OR_CONFIG = re.compile(rf"\.(?:{_SUFFIXES})$|(?:requirements|constraints)[^/]*\.txt$", re.IGNORECASE).search
_IS_CONFIG_OPTION = re.compile(r"-c|-{0,2}(?:\w+[-_.])?(?:config|cfg|conf)(?:[-_](?:file|path))?").fullmatch
_IS_OUTPUT_OPTION = re.compile(
    r"-o|-{0,2}(?:\w+[-_.])?(?:out|output|save|dump)(?:[-_](?:file|path|to|json))?"
).fullmatch
_IS_PYTHON = re.compile(r"python[0-9.]*|torchrun|pypy[0-9.]*").fullmatch
_IS_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=").match
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_SHELLS = ("bash", "sh", "zsh", "dash", "source", ".")
_BEFORE_A_PROGRAM = ("if", "then", "else", "elif", "do", "while", "until", "!", "{", "exec", "env", "time", "nohup")
_WRITE_ALL, _WRITE_LAST = ("rm", "mv", "tee", "touch", "truncate"), ("cp", "ln", "install", "rsync")
MAY_WRITE = re.compile(rf">|\b(?:sed|{'|'.join(_WRITE_ALL + _WRITE_LAST)})\b").search
_PUNCTUATION = "();<>|&\n"
_LONGEST = 100_000  # characters of a command that are looked at; the standard lexer is slow on long words


class Named(NamedTuple):
    read: list[str]
    written: list[str]


def named_files(command: str, cwd: str, env: Mapping[str, str]) -> Named:
    """Paths from the current folder. They need not exist."""
    named = Named([], [])
    for value in env.values():
        if _IS_SCRIPT_OR_CONFIG(value):
            named.read.append(_path(cwd, value))
    text = _VARIABLE.sub(lambda m: env.get(name := m[1] or m[2], os.environ.get(name, m[0])), command[:_LONGEST])
    _add(named, text, [cwd])
    return named


def _add(named: Named, text: str, folders: list[str]) -> None:
    """A `cd` may hold for only part of the command, so each name is taken from every folder that it was in."""
    for words, redirected in _simple_commands(text):
        read, written = _roles(words)
        named.read.extend(_path(folder, word) for word in read + redirected.read for folder in folders)
        named.written.extend(_path(folders[-1], word) for word in written + redirected.written)
        if words[1:] and words[0] in ("cd", "pushd") and len(folders) < 8:
            folders = [*folders, _path(folders[-1], words[1])]
        for before, word in pairwise(words):
            if re.fullmatch(r"-\w*c", before) and any(os.path.basename(each) in _SHELLS for each in words):
                _add(named, word, folders)


def _simple_commands(text: str) -> Iterator[tuple[list[str], Named]]:
    """The words of each, and the files of its redirections."""
    words, redirected, operator = list[str](), Named([], []), ""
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
            yield words, Named(list(filter(_IS_SCRIPT_OR_CONFIG, redirected.read)), redirected.written)
            words, redirected, operator = [], Named([], []), ""


def _tokens(text: str) -> list[str]:
    if not re.search(r"""["'\\();<>|&\n]""", text):
        return text.split()
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:  # a lone quotation mark, as in a comment or a here-document
        return re.findall(r"""[();<>|&\n]+|[^\s();<>|&"']+""", text)


def _roles(words: list[str]) -> Named:
    read, written = list[str](), list[str]()
    start = next((index for index, word in enumerate(words) if not _IS_ASSIGNMENT(word)), len(words))
    program = os.path.basename(words[start]) if words[start:] else ""
    operands = [word for word in words[start + 1 :] if not word.startswith("-")]
    if program in _WRITE_ALL or (program == "sed" and any(re.match(r"-\w*i|--in-place", word) for word in words)):
        return Named([], operands)
    if program in _WRITE_LAST:
        written += operands[-1:]
    elif program and "/" in words[start] and not _IS_PYTHON(program):
        read.append(words[start])
    runs_python = False
    for before, word in pairwise(["", *words]):
        option, value = word.split("=", 1) if "=" in word else (before, word)
        runs_python = runs_python or bool(_IS_PYTHON(os.path.basename(before)))
        value = value.partition("::")[0]  # one test of a file
        if before == "-m" and runs_python:
            read += [word.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
        elif _IS_OUTPUT_OPTION(option) and value.endswith(".json"):
            continue
        elif _IS_SCRIPT_OR_CONFIG(value) or (_IS_CONFIG_OPTION(option) and " " not in value):
            read += [value, *filter(_IS_SCRIPT_OR_CONFIG, value.split(",") if "," in value else ())]
        elif (os.path.basename(before) in _SHELLS or _IS_PYTHON(os.path.basename(before))) and word[:1] != "-":
            read.append(word)
    return Named(read, written)


def _path(folder: str, word: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(word)))
