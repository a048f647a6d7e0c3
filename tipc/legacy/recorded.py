"""Tidies the commands that tipc recorded by running a Paddle bash driver in a sandbox."""

import os
import re
import shutil
from collections.abc import Mapping
from typing import Any

from tipc.errors import Fault
from tipc.legacy.config import NULL
from tipc.legacy.devices import NO_CARD
from tipc.legacy.lines import split_lines
from tipc.matrix.gpus import parse_gpus
from tipc.matrix.template import escape
from tipc.model.job import CARDS_VARIABLE
from tipc.model.values import BadValue
from tipc.script.recording import programs
from tipc.script.recording.actions import Action
from tipc.script.recording.record import Recording
from tipc.script.recording.sources import Sources
from tipc.script.recording.words import Word, shell_text, spelt

_RESULT = re.compile(r"Run (?:successfully|failed) with command - (.*?)(?:\\033\[0m)?\Z", re.DOTALL)
# No job needs these variables. The drivers export them as counters, or for the benchmark's log parser.
_OWN_VARIABLE = r"[Cc]ount|str_tmp|frame_(version|commit)|model_(branch|commit|run_time)"
_SCRATCH_CONFIG = "benchmark_train.txt"
_ON_CPU = re.compile(r"use[_-]gpu[= ](false|0)\b|device[= ]cpu\b", re.IGNORECASE)
_ON_GPU = re.compile(r"use[_-]gpu[= ](true|1)\b|device[= ]gpu\b", re.IGNORECASE)
_STEPS = {"eval": "eval", "inference": "infer", "kl_quant": "export"}


class DriverConventions:
    """Tidies the commands that tipc recorded from a Paddle bash driver, before they become jobs.

    For example, it drops the commands that write the driver's results file, and works out which GPUs each job needs.
    """

    def __init__(self, config_text: str | None) -> None:
        # `tipc import` has no config and passes `None`. Then only the writes to the results file are handled.
        self._text = config_text
        self._lines = [line for line in split_lines(config_text or "") if not line.is_marker]
        self.model_name = next((line.value for line in self._lines if line.key == "model_name"), "")
        self._status_logs: list[str] = []
        self._status_line: str | None = None
        self._trainer: Action | None = None  # This is the latest training command.

    def tidy(self, actions: list[Action], sources: Sources, warnings: list[Fault]) -> list[Action]:
        kept: list[Action] = []
        last: Action | None = None  # This is the latest program.
        has_built = False
        for action in actions:
            if self._is_result_line(action) or (self._text is not None and self._is_absorbed(action, last, sources)):
                continue
            if self._text is not None and action.kind == "program":
                if self._is_no_command(action):
                    message = f"`{shell_text(action.words[:2])}` is left out: it is no command, and fails in the driver"
                    warnings.append(sources.fault(action.event.place, message, warning=True))
                    continue
                if (
                    has_built
                    and "/build/" in action.texts[0]
                    and not os.path.exists(action.event.path(action.texts[0]))
                ):
                    message = f"a recording cannot know {action.texts[0]}, which is yet to be built; build it once"
                    raise sources.error(action.event.place, message)
                has_built |= action.texts[0] in ("make", "cmake")
                action.name = self._step_name(action)
                self._give_cards(action)
                last = action
            if self._text is not None:
                action.env = {name: text for name, text in action.env.items() if not re.fullmatch(_OWN_VARIABLE, name)}
            kept.append(action)
        return kept

    def file_keys(self, recordings: Mapping[str, Recording] = {}) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        if recordings:
            actions = [action for recording in recordings.values() for action in recording.actions]
            is_apart = not any(each.pid or each.texts[0] == "sed" or each.metrics for each in actions)
            # Configs of one model share a folder. Those that start servers, edit files or measure speed clash with all.
            keys["lock"] = "{{ name }}" if is_apart else "test_tipc"
        if self._status_logs:
            path = escape(spelt(self._status_logs[0], os.getcwd(), os.getcwd()))
            for mode in filter(None, recordings):
                path = path.replace(f"/{mode}/", "/{{ mode }}/")
            keys |= {"status_log": path, "status_line": self._status_line}
        return keys

    def _is_result_line(self, action: Action) -> bool:
        """Tells whether a recorded action writes "Run successfully with command ..." to the driver's results file.

        Replaying that action would report success even for a failed job. So this method saves the file's path and the
        line's format, and tipc later writes the true result there.
        """
        if action.event.kind != "text" or not (match := _RESULT.search(action.event.words[-1])):
            return False
        if action.pipeline.sinks and not self._status_logs:
            self._status_logs.append(action.pipeline.sinks[0].path)
            name = "{name} - " if self.model_name and match[1].startswith(f"{self.model_name} - ") else ""
            ending = re.search(r"( - \S*)?([ !]*)\Z", match[1])
            assert ending
            self._status_line = f"{name}{{command}}{' - {log}' if ending[1] else ''}{ending[2][-3:]}"
        return True

    def _is_absorbed(self, action: Action, last: Action | None, sources: Sources) -> bool:
        """Tells whether a recorded action can be dropped, because the matrix does not need it as a job.

        For example, tipc drops `cat train.log > out.log`, and sends the trainer's output straight to `out.log`.
        `last` is the program that ran before the action, here the trainer.
        """
        words = action.event.words
        if action.kind == "look":
            return re.match(rf"export ({_OWN_VARIABLE})=", sources.line(action.event.place)) is not None
        if action.kind == "files" and words[0] in ("cp", "sed") and words[-1].endswith(_SCRATCH_CONFIG):
            return True  # Only the training driver reads this copy of the config, and its commands are recorded.
        if action.kind == "files" and words[0] == "cat" and action.pipeline.sinks and last:
            is_log = re.search(r"(\.log|log\.txt|workerlog\.0)$", words[-1])
            if is_log and last.log is None:  # The trainer's output replaces the copy of its log.
                last.log = action.pipeline.sinks[0].path
            return bool(is_log) and (action.pipeline.sinks[0].path == last.log or "workerlog" in words[-1])
        if action.kind == "program" and words[1:] and words[1].endswith("/scripts/analysis.py"):
            if last:
                self._add_metrics(last, dict(zip(words[2::2], words[3::2], strict=False)))
            return True
        return False

    def _add_metrics(self, last: Action, options: Mapping[str, str]) -> None:
        """Adds metrics for speed and loss to the training command.

        They replace the driver's call to `analysis.py`, a log parser that no Paddle repository includes. `options`
        holds that call's arguments.
        """
        trainer = self._trainer or last
        speed, loss = (options.get(name, "").strip(" :=") for name in ("--keyword", "--convergence_key"))
        skip = int(text) if (text := options.get("--skip_steps", "")).isdigit() else 0
        trainer.metrics = {
            "ips": {"label": speed or "ips", "take": "mean", "skip": skip, "better": "higher"},
            "loss": {"label": loss or "loss", "better": "lower"},
        }

    def _is_no_command(self, action: Action) -> bool:
        """Tells whether the bash driver tried to run a stray piece of the config, such as `null` or `--epochs=2`."""
        program, *words = action.event.words
        if NULL in (program, *words[:1]) or program.startswith("-"):
            return True
        if re.fullmatch(r"[a-z][a-z0-9.+-]*|.*/.*", program) or shutil.which(program):
            return False
        if any(line.value.split()[:1] == [program] for line in self._lines):
            return False
        # Any other name may be that of a program which is not installed, and then its job has to fail.
        is_name = re.fullmatch(r"\w[\w.+-]*", program) and words[:1] != ["="]
        return not is_name or program in re.findall(r"[\w.+-]+", self._text or "")

    def _step_name(self, action: Action) -> str | None:
        """Chooses a step name, such as `train` or `infer_gpu`, for a recorded command.

        It finds the command in the config, and goes by that line's key. For example, `norm_train:` gives `train`.
        """
        texts, found = set(action.texts), list[tuple[int, str]]()
        for line in self._lines:
            words = [word.strip("'\"") for word in line.value.split()]
            name = _STEPS.get(line.key) or next((each for each in ("export", "train") if each in line.key), None)
            if name and words and words[0].endswith(".py") and words[0] in texts:
                found.append((sum(word in texts or -1 for word in words), name))
        name = max(found)[1] if found else None
        if name == "train":
            self._trainer = action
        device = _loop_value(action, "use_gpu")
        return f"infer_{'cpu' if device in ('False', 'cpu') else 'gpu'}" if name == "infer" and device else name

    def _give_cards(self, action: Action) -> None:
        """Works out which GPUs a recorded command needs, and sets `action.cards`.

        The config's `gpu_list` is trusted over `CUDA_VISIBLE_DEVICES`, which Paddle's drivers often leave unset or
        stale.
        """
        text = " ".join(action.texts)
        if "paddle.distributed.launch" in text and _take_launcher_cards(action):
            return
        listed, device = _cards(_loop_value(action, "gpu")), _loop_value(action, "use_gpu")
        if device in ("False", "cpu") or (device is None and _ON_CPU.search(text) and not listed):
            action.cards = NO_CARD
        elif listed is not None and (listed or device is None):
            action.cards = listed[0] if listed else NO_CARD
        elif _cards(action.env.get(CARDS_VARIABLE)):
            return
        elif _ON_GPU.search(text) or (programs.is_python(action.texts[0]) and "onnx" not in text):
            action.cards = "0"
        action.env.pop(CARDS_VARIABLE, None)


def _loop_value(action: Action, name: str) -> str | None:
    return next((iteration.value for iteration in reversed(action.iterations) if iteration.name == name), None)


def _cards(text: str | None) -> tuple[str, ...] | None:
    try:
        return None if text is None else parse_gpus(text).cards
    except BadValue:
        return None


def _take_launcher_cards(action: Action) -> bool:
    texts = action.texts
    hosts = next((text.removeprefix("--ips=") + ";" for text in texts if text.startswith("--ips=")), "")
    for index, text in enumerate(texts):
        flag, equals, value = text.partition("=")
        if flag.endswith(".py"):
            break
        if flag in ("--gpus", "--devices", "--selected_gpus"):
            place, value = (index, value) if equals else (index + 1, "".join(texts[index + 1 : index + 2]))
            if _cards(hosts + value):
                action.words[place] = Word(
                    texts[place], template=f"{flag + equals if equals else ''}{{{{ job.gpus }}}}"
                )
                action.cards = hosts + value
                action.env.pop(CARDS_VARIABLE, None)
                return True
    return False


def essentials(actions: list[Action]) -> list[object]:
    """Reduces recorded actions to what matters for comparing two scripts: the programs run and the files changed.

    tipc uses this to check whether a built-in dialect does the same as an unknown bash driver. Logs, `mkdir` and the
    choice of GPUs are ignored.
    """
    found: list[object] = []
    for action in actions:
        words = action.event.words
        if action.kind == "program":
            env = {name: text for name, text in action.env.items() if name != CARDS_VARIABLE}
            found.append((action.event.cwd, words, env, action.timeout, action.pid is None))
        elif action.kind == "files" and words[0] not in ("mkdir", "cat", "echo"):
            found.append([words[0], os.path.normpath(action.event.path(words[-1]))])
    return found
