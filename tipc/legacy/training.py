"""Translates a config's training, evaluation and export into steps.

The steps loop over the config's GPU lists, AMP values and trainers. A *trainer* is a way of training, such as
`norm_train`, or `pact_train` for quantisation.
"""

from functools import cached_property
from itertools import product
from typing import Any, ClassVar

from tipc.errors import suggest
from tipc.legacy.config import NULL
from tipc.legacy.dialect import Dialect
from tipc.legacy.words import ALWAYS, NEVER, Condition, Sweep, Word, Words, only
from tipc.matrix.gpus import parse_gpus
from tipc.matrix.template import escape

TRAIN, EXPORT = 0, 1  # These index a trainer's two commands.
STANDARD_AMP = "Global.use_amp=True Global.scale_loss=1024.0 Global.use_dynamic_loss_scaling=True"


class Training(Dialect):
    """Adds the steps that train, evaluate and export. The defaults are PaddleOCR's.

    `train_order`, `eval_order` and `export_order` list each command's arguments by name, as in "use_gpu save epochs".
    """

    # Each trainer has the slots of its training command and of its export command. The driver tries them in this order.
    trainer_slots: ClassVar[dict[str, tuple[str, str]]] = {
        "pact_train": ("pact_train", "pact_export"),
        "fpgm_train": ("fpgm_train", "fpgm_export"),
        "distill_train": ("distill_train", "distill_export"),
        "to_static": ("norm_train to_static", "norm_export"),
        "trainer2": ("trainer2", "export2"),
        "norm_train": ("norm_train", "norm_export"),
    }
    unknown_trainer: str | None = "norm_train"  # The driver runs this trainer for a name that it does not know.
    # Each of these arguments comes from `train_words()`, or else from the config's line for that name.
    train_order = "use_gpu save epochs pretrain batch_size amp_options train_extra"
    eval_order = "weights use_gpu eval_extra"
    export_order = "weights export_dir"
    amp_options: ClassVar[dict[str, str]] = {"amp": STANDARD_AMP}  # The key is an AMP value, or "" for any other.
    swaps_on_many_machines = True  # On several machines, `pretrain` comes before `epochs`.
    always_counts_nodes = False  # The output folder's name has `_nodes_1` even on one machine.
    out_suffix = ""
    train_log: str | None = "{out}.log"
    logs_eval_and_export = True
    train_timeout: int | None = None
    builds_on: dict[str, Any] | None = None  # This becomes a key of the training step.

    # Trainers

    def trainer_slot(self, name: str) -> str | None:
        return next((slot for slot in self.trainer_slots if self.config.key(slot) == name), self.unknown_trainer)

    def command_of(self, trainer: str, which: int) -> str:
        slot = self.trainer_slot(trainer)
        scripts = [self.script(part) for part in self.trainer_slots[slot][which].split()] if slot else [""]
        return " ".join(scripts) if scripts[0] else ""

    @cached_property
    def trainer(self) -> Sweep:
        known = [key for slot in self.trainer_slots if (key := self.config.key(slot)) != NULL]
        names = [name for name in self.listed("trainer", "trainer") if name != NULL]
        for name in names:
            slot = self.trainer_slot(name)
            if name not in known and len(self.trainer_slots) > 1:
                effect = "runs the normal trainer" if slot else "skips it"
                message = f"the driver knows no trainer `{name}` and {effect}{suggest(name, known)}"
                self.config.warn("trainer", message, self.training_modes)
            elif not self.command_of(name, TRAIN):
                self.config.warn("trainer", f"`{name}` has no command, so the driver skips it", self.training_modes)
        sweep = Sweep("trainer", [name for name in names if self.command_of(name, TRAIN)], as_text=True)
        if sweep.values == names:
            self.config.used.add("trainer")
        return sweep

    def trains_with(self, *slots: str) -> Condition:
        return self.trainer.where(lambda name: self.trainer_slot(name) in slots)

    def _trainer_command(self, name: str, which: int) -> Words:
        active = Sweep("trainer", [t for t in self.trainer.values if self.command_of(t, which)], as_text=True)
        slots = [self.trainer_slots[self.trainer_slot(t) or ""][which] for t in active.values]
        text = self.pick(name, active, lambda trainer: self.command_of(trainer, which))
        return [Word(text, ALWAYS, tuple(" ".join(slots).split()))]

    # Paths

    @cached_property
    def amp(self) -> Sweep:
        return self.sweep("amp")

    @cached_property
    def cards(self) -> str:
        """Gives a template for the job's GPUs, for use in paths. Hosts are dropped, so `host1,host2;0,1` is `0,1`."""
        if self.many_machines == NEVER:
            return self.gpu.text
        return self.pick("cards", self.gpu, lambda gpus: gpus.rpartition(";")[2])

    @cached_property
    def card(self) -> str:
        """Gives a template for the first GPU in the job's list, on which evaluation, export and inference run."""
        first = {gpus: parse_gpus(gpus).cards[0] for gpus in self.gpu.values if "," in gpus or ";" in gpus}
        return self.var("card", {"by": "gpu", **first, "default": self.gpu.text}) if first else self.gpu.text

    @cached_property
    def nodes(self) -> str:
        return self.pick("nodes", self.gpu, lambda gpus: str(len(parse_gpus(gpus).hosts) or 1))

    def amp_label(self) -> str:
        return self.amp.text

    @cached_property
    def _label(self) -> str:
        label = f"{self.trainer.text}_gpus_{self.cards}_autocast_{self.amp_label()}"
        return f"{self.log_dir}/{self.var('combination', label)}"

    @cached_property
    def stem(self) -> str:
        """Gives a template for the start of a job's log path, as in `.../norm_train_gpus_0_autocast_null_nodes_1`."""
        return f"{self._label}_nodes_{self.nodes}"

    @cached_property
    def out(self) -> str:
        """Gives a template for the folder in which a training job saves its model."""
        if self.always_counts_nodes:
            return self.var("out", self.stem + self.out_suffix)
        counts = {gpus: len(parse_gpus(gpus).hosts) for gpus in self.gpu.values}
        suffix = self.pick("nodes_suffix", self.gpu, lambda gpus: f"_nodes_{counts[gpus]}" if counts[gpus] else "")
        return self.var("out", self._label + suffix + self.out_suffix)

    def checkpoint(self, out: str) -> Word:
        """Returns the path at which training into the folder `out` leaves its weights."""
        return Word(f"{out}/{escape(self.config.value('checkpoint'))}", ALWAYS, ("checkpoint",))

    def weights_flag(self, slot: str, out: str | None = None) -> Words:
        path = self.checkpoint(out or self.out)
        return [word._replace(slots=word.slots + path.slots) for word in self.flag(slot, path.text)]

    # Commands

    def environment(self) -> dict[str, str]:
        """Returns the environment variables for the jobs that train, and for those that follow them."""
        return {}

    def train_words(self) -> dict[str, Words]:
        options = self.amp_options
        amp_options = [
            word
            for value, text in options.items()
            for word in only(self.amp.is_(value) if value else ~self.amp.is_(*options), text)
        ]
        return {
            "use_gpu": self.use_gpu,
            "save": self.flag("save", self.out),
            "epochs": self.epochs(),
            "pretrain": self.pretrain(),
            "batch_size": self.batch_size(),
            "amp": self.swept_flag("amp", self.amp),
            "amp_options": amp_options,
        }

    def epochs(self) -> Words:
        return self.per_mode_flag("epochs")

    def batch_size(self) -> Words:
        return self.per_mode_flag("batch_size")

    def pretrain(self) -> Words:
        return self.flag("pretrain")

    def pretrain_from_normal_training(self) -> Words:
        """Returns the flag that gives a training job its starting weights.

        Quantising (`pact_train`) and pruning (`fpgm_train`) start from the weights of the latest `norm_train` job. All
        other jobs, and any job on several machines, use the path in the config.
        """
        slim = self.trains_with("pact_train", "fpgm_train") & ~self.many_machines
        normal = self.config.key("norm_train")
        sources: dict[tuple[str, str, str], tuple[str, str] | None] = {}
        latest = None
        for gpus, amp, trainer in product(self.gpu.values, self.amp.values, self.trainer.values):
            if not parse_gpus(gpus).hosts:
                if self.trainer_slot(trainer) in ("pact_train", "fpgm_train"):
                    sources[gpus, amp, trainer] = latest
                latest = (gpus, amp) if trainer == normal else latest

        def weights(gpus: str, amp: str) -> Words:
            nodes = "_nodes_1" if self.always_counts_nodes else ""
            folder = f"{self.log_dir}/{escape(normal)}_gpus_{gpus}_autocast_{amp}{nodes}{self.out_suffix}"
            return self.weights_flag("pretrain", folder)

        words = only(~slim, self.flag("pretrain"))
        if any(sources.values()) and self.config.key("pretrain") != NULL:
            self.serial = True
            self.builds_on = self._builds_on({job: (*source, normal) for job, source in sources.items() if source})
        if all(source == combination[:2] for combination, source in sources.items()):
            return words + (only(slim, weights(self.cards, self.amp.text)) if sources else [])
        for (gpus, amp, trainer), source in sources.items():
            if source:
                here = self.gpu.is_(gpus) & self.amp.is_(amp) & self.trainer.is_(trainer)
                words += only(here, weights(source[0], escape(source[1])))
        return words

    def _builds_on(self, sources: dict[tuple[str, str, str], tuple[str, str, str]]) -> dict[str, Any] | None:
        """Returns the step's `builds_on` key, so that a quantising or pruning job waits for its starting weights.

        `sources` maps each such job to the job that trains those weights. A job is given as a tuple of its GPU list,
        AMP value and trainer.
        """
        if len(self.gpu.values) < len(self._devices):  # Two jobs share a GPU list, so neither can be named.
            return None

        def table(sweeps: list[Sweep], job: tuple[str, ...], column: int) -> Any:
            own = f"{{{{ {self.loops[column].name} }}}}"
            if not sweeps:
                source = sources.get((job[0], job[1], job[2]), job)
                return own if source[column] == job[column] else escape(source[column])
            entries = {value: table(sweeps[1:], (*job, value), column) for value in sweeps[0].values}
            if all(entry == entries[sweeps[0].values[0]] for entry in entries.values()):
                return entries[sweeps[0].values[0]]
            others = {value: entry for value, entry in entries.items() if entry != own}
            return {"by": sweeps[0].name, **others, "default": others.get("default", own)}

        tables = {sweep.name: table(self.loops, (), column) for column, sweep in enumerate(self.loops)}
        return {name: entry for name, entry in tables.items() if entry != f"{{{{ {name} }}}}"}

    def eval_words(self) -> dict[str, Words]:
        return {"weights": self.weights_flag("pretrain"), "use_gpu": self.use_gpu}

    def export_words(self) -> dict[str, Words]:
        return {
            "weights": self.weights_flag("export_weights"),
            "export_dir": self.flag("export_dir", self.out),
            # Some exporters take their device from the model's own settings, which name the GPU.
            "use_cpu": self.use_gpu if self.cpu else [],
        }

    def export_command(self, order: str = "", **more: Words) -> Words:
        words = self.words(order or self.export_order, self.export_words() | more)
        return [*self.python, *self._trainer_command("export_script", EXPORT), *words]

    # Steps

    @property
    def loops(self) -> list[Sweep]:
        return [self.gpu, self.amp, self.trainer]

    def add_training(self) -> bool:
        """Adds the steps that train, evaluate and export. Returns whether any model is exported."""
        if not all([sweep.values for sweep in self.loops]):  # noqa: C419 - reading each one reports its faults
            return False
        self.add_train()
        if script := self.script_words("eval"):
            command = [*self.python, *script, *self.words(self.eval_order, self.eval_words())]
            self.add_step("eval", command, **self.follow_up("eval"))
        if self.exports != NEVER:
            self.add_export()
        return self.exports != NEVER

    @cached_property
    def exports(self) -> Condition:
        return self.trainer.where(lambda name: bool(self.command_of(name, EXPORT)))

    def add_train(self, **keys: Any) -> None:
        given = self.train_words()
        if self.swaps_on_many_machines and given["epochs"] and given["pretrain"]:
            given["epochs"] = only(self.many_machines, given["pretrain"]) + given["epochs"]
            given["pretrain"] = only(~self.many_machines, given["pretrain"])
        command = [*self.python, *self.launch(), *self._trainer_command("train_script", TRAIN)]
        if self.amp.is_axis:
            self.config.used.add("amp")
        self._check_amp_values()
        self.add_step(
            "train",
            command + self.words(self.train_order, given),
            **({"over": self.loops, "modes": list(self.training_modes)} if "needs" not in keys else keys),
            **self.launch_keys(self.environment()),
            builds_on=self.builds_on,
            timeout=self.train_timeout,
            log=self.train_log and self.train_log.format(out=self.out, stem=self.stem),
        )

    def _check_amp_values(self) -> None:
        if "amp" in self.train_order.split():  # The driver passes the value itself on.
            return
        known = [value for value in self.amp_options if value]
        for value in self.amp.values:
            if value not in known and value.lower() not in (NULL, "fp32", "false", "o0"):
                advice = f"it turns AMP on only for {' and '.join(f'`{each}`' for each in known)}"
                message = f"the driver ignores `{value}` here, and trains without AMP; {advice}"
                self.config.warn("amp", message, self.training_modes)

    def add_export(self) -> None:
        self.add_step("export", self.export_command(), when=self.exports, **self.follow_up("export"))

    def follow_up(self, log_name: str) -> dict[str, Any]:
        """Returns the step keys, such as `needs` and `gpus`, that evaluation and export have in common."""
        log = f"{self.stem}_{log_name}.log" if self.logs_eval_and_export else None
        return {"needs": ["train"], "gpus": self.card, "env": self.environment(), "log": log}
