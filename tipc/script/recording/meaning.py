"""Guesses what a command does from its words: its program, its options, and its stage, such as train or eval."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tipc.script.recording import programs
from tipc.script.recording.actions import Action

is_flag = re.compile(r"--?[A-Za-z]").match
_STAGES = {
    "prepare": r"prep\w*|download\w*|setup|install|build|c?make|compile|create|extract\w*|gen|init|fetch|process"
    r"|split|tokenize\w*|pip\d*|git|wget|curl|tar|unzip|(stage|step|phase)\d*",
    "pretrain": r"pretrain\w*",
    "train": r"train\w*|fit|finetun\w*",
    "export": r"export|convert|quantize|prune",
    "infer": r"infer\w*|predict\w*|generate|decode",
    "eval": r"eval\w*|test\w*|validat\w*|score",
    "report": r"report|plot\w*|merge|collect\w*|gather|agg|aggregate|mean|average|results|summar\w*"
    r"|analy[sz]\w*|compare|visuali[sz]\w*|upload",
    "bench": r"bench\w*",
}
_KINDS = {".py": "script", ".yml": "config", ".yaml": "config", ".toml": "config", ".json": "config"}
_MAKERS = ("prepare", "pretrain", "train", "export", "infer")
_USERS = ("export", "infer", "eval", "report")
_is_output = re.compile(
    r"(?!.*_(strategy|format|type|mode|len|length|size)\Z)(o|(.*_)?(out|output|save|dump|dest|work_?dir|exp_?dir).*)"
).fullmatch
_is_script = re.compile(r"[^-=][^=\s]*\.(py|sh)").fullmatch
_is_path = re.compile(r"[^\s,]*(/|\.[a-z]{2})[^\s,]*").fullmatch


def program_name(words: Sequence[str]) -> str:
    """Returns the script or module that a command runs, or else the tool with its subcommand."""
    program, *rest = words
    if scripts := [word for word in words if _is_script(word)]:
        return scripts[-1] if "launch" in scripts[0] else scripts[0]
    if programs.is_python(program) and "-m" in rest[:-1]:
        return rest[rest.index("-m") + 1].replace(".", "/")
    command = rest[0] if rest and re.fullmatch(r"[a-z]+", rest[0]) else ""
    return f"{program}_{command}"


def options(words: Sequence[str]) -> dict[str, str | None]:
    """Maps each option to its value, or to `None` for a flag.

    A positional argument gets the key `script`, `config` or `arg`, depending on its file extension.
    """
    found: dict[str, str | None] = {}
    pending = None
    for word in words[1:]:
        key, equals, value = word.partition("=")
        if pending and not is_flag(word):
            found[pending], pending = word, None
            continue
        if not (is_flag(word) or (equals and re.fullmatch(r"[+\w.-]+", key))):
            key, equals, value = _KINDS.get(os.path.splitext(word)[1], "arg"), "=", word
        name = stem = identifier(key.rpartition(".")[2])
        number = 1
        while name in found:
            name = f"{stem}_{(number := number + 1)}"
        found[name], pending = (value, None) if equals else (None, name)
    return found


def identifier(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_").lstrip("0123456789_") or "value"


@dataclass(frozen=True)
class Meaning:
    options: dict[str, str | None]
    stage: str  # This is a stage such as "train", or "" if it is unknown.
    is_stage_chosen: bool  # An option gave the stage, and not the program's name.
    paths: frozenset[str]
    outputs: frozenset[str]
    inputs: frozenset[str]  # This includes the folders above each input.

    @classmethod
    def of(cls, action: Action) -> Self:
        words = action.event.words
        given, name = options(words), program_name(words)
        asked = [given.get(key) or "" for key in ("mode", "stage", "phase", "action", "command", "run_type", "arg")]
        asked += [re.sub(r"^(do|only)_|_only$", "", key) for key, value in given.items() if value in (None, "True")]
        asked += ["test"] if given.get("is_training") == "0" else []
        chosen = _stage([word for word in asked if re.fullmatch(r"[a-z]+|(stage|step|phase)\d", word)])
        values = {key: os.path.normpath(text) for key, text in given.items() if text and text != name}
        values = {key: text for key, text in values.items() if not re.fullmatch(r"(?i)[-\d.e/]+|true|false|none", text)}
        outputs = {text for key, text in values.items() if _is_output(key)}
        outputs |= {os.path.relpath(sink.path, action.event.cwd) for sink in action.pipeline.sinks}
        inputs = [text for key, text in values.items() if not _is_output(key) and "log" not in key]
        inputs += [word.text for word in action.tail if not word.is_syntax and word.text not in outputs]
        return cls(
            given,
            chosen or _stage(re.split(r"[^a-z0-9]+", os.path.basename(name).lower())),
            bool(chosen),
            frozenset(outputs | set(filter(_is_path, values.values()))),
            frozenset(outputs),
            frozenset(folder for text in inputs for folder in _folders(text)),
        )

    def may_use(self, earlier: "Meaning") -> bool:
        """Guesses whether this command uses the results of the earlier one.

        The guess is yes if both name the same path, or if the stages suggest it, as with `eval` after `train`.
        """
        if not earlier.paths.isdisjoint(self.inputs | self.outputs):
            return True
        if self.stage == earlier.stage:
            return self.stage in ("prepare", "export", "report")
        return earlier.stage in _MAKERS or self.stage in _USERS


def comes_first(stage: str, other: str) -> bool:
    return stage in _MAKERS and other in _STAGES and list(_STAGES).index(stage) < list(_STAGES).index(other)


def _stage(words: list[str]) -> str:
    return next((stage for stage, names in _STAGES.items() if any(re.fullmatch(names, word) for word in words)), "")


def _folders(path: str) -> list[str]:
    return [path, *(path[: slash.start()] for slash in re.finditer("/", path))]
