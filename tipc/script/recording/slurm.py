"""Removes Slurm's bookkeeping from a recording, and refuses a script that submits jobs which cannot be recorded."""

import os
import re
from itertools import pairwise

from tipc.model.job import CARDS_VARIABLE
from tipc.script.recording import programs
from tipc.script.recording.actions import Action
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Trace
from tipc.script.recording.words import syntax

_JOB_ID = re.compile(r"808080[0-9]{4}")  # slurm.bash makes up ids of this form.
# Programs read these to find their share of the work. Other Slurm variables would make them look for a cluster.
_KEPT = ("SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_TASK_COUNT")
_TASK_ID = r"\$\{?(SLURM_ARRAY_TASK_ID|SGE_TASK_ID|PBS_ARRAY_?I(?:D|NDEX)|LSB_JOBINDEX)\b"


def without_submissions(actions: list[Action], sources: Sources) -> list[Action]:
    """Returns the script's recorded commands, without the parts that matter only under Slurm.

    It drops most `SLURM_*` variables, commands that only log a job id, and commands that write a script for `sbatch`.
    """
    given = {each.event.path(word) for each in actions if each.kind == "program" for word in each.texts}
    scripts = {sources.paths[file] for file in sources.generated} - given
    kept = []
    logs: dict[str, str] = {}  # This maps each log's new path to its old one.
    for action in actions:
        if action.log and _JOB_ID.search(name := os.path.basename(action.log)):
            log = os.path.join(os.path.dirname(action.log), _JOB_ID.sub("job", name))
            if logs.setdefault(log, action.log) == action.log:  # No other job has that name.
                action.log = log
        action.env = {name: text for name, text in action.env.items() if name in _KEPT or not name.startswith("SLURM")}
        cards = action.event.variables(exported=True).get("SLURM_JOB_GPUS") if CARDS_VARIABLE in action.env else None
        if cards and action.env[CARDS_VARIABLE] == cards:
            del action.env[CARDS_VARIABLE]  # Slurm chose these cards, so any will do.
        if action.kind == "files" and (targets := _targets(action)) and targets <= scripts:
            continue
        texts = [*action.texts, *(word.text for word in action.tail), *action.env.values(), action.log or ""]
        if action.kind in ("program", "files") and _JOB_ID.search(" ".join([*texts, action.event.cwd])):
            if action.event.kind != "text" or given & _targets(action):
                message = "this uses the id that Slurm would give the job, which a matrix lacks; use a name instead"
                raise sources.error(action.event.place, message)
            if action.texts[-2:-1] != [">"] or _JOB_ID.search(action.texts[-1]):
                continue
            action.words = [*syntax(":"), *action.words[-2:]]  # The line still empties its file.
        kept.append(action)
    return kept


def _targets(action: Action) -> set[str]:
    event = action.event
    if action.pipeline.sinks:
        return {sink.path for sink in action.pipeline.sinks}
    words = [word for word in event.words[1:] if not word.startswith("-")]
    if event.words[0] != "rm":
        words = [event.fields["printed"]] if "printed" in event.fields else words[-1:]
    return set(map(event.path, words))


def refuse_unseen_jobs(actions: list[Action], first: Trace, sources: Sources) -> None:
    """Refuses a script that starts jobs in a way that tipc cannot record, such as with `qsub`.

    Such a job would be missing from the matrix, or would count as passed as soon as it was submitted.
    """
    functions = {name for _, match in sources.search(r"\bexport -f ([\w ]+)") for name in match[1].split()}
    for action in actions:
        for event in action.pipeline.programs if action.kind == "program" else ():
            if name := programs.submitter(event.words):
                message = f"tipc cannot follow `{name}` here, which ends before its work does; start the work itself"
                raise sources.error(event.place, message)
            code = [word for option, word in pairwise(event.words) if option == "-c" and "bash" in event.words]
            if called := functions.intersection(re.findall(r"\w+", " ".join(code))):
                message = f"tipc cannot follow `{event.words[0]}` into the function {min(called)}; use a loop or xargs"
                raise sources.error(event.place, message)
            is_mpi = event.words[0] in ("mpirun", "mpiexec") and {"-n", "-np", "--np"}.isdisjoint(event.words)
            if is_mpi and event.variables(exported=True).get("SLURM_NTASKS", "1") != "1":
                raise sources.error(event.place, f"`{event.words[0]}` asks Slurm for its tasks here; give it -np")
    if any("SLURM_ARRAY_TASK_ID" in action.env for action in actions):
        return
    has_other_array = re.search(r"^#(\$|PBS) +-[tJ] |^#BSUB +-J.*\[", sources.text, re.MULTILINE)
    for place, match in sources.search(_TASK_ID):
        is_optional = re.search(rf"\{{{match[1]}:?[-=+]|-[zn] \"?\$\{{?{match[1]}|\b{match[1]}=", sources.text)
        if match[1] not in first.env and (has_other_array or not (is_optional or re.match(r"\s*echo ", match.string))):
            advice = "give the range in `#SBATCH --array`, or in SBATCH_ARRAY_INX, and read $SLURM_ARRAY_TASK_ID"
            raise sources.error(place, f"no array that tipc knows sets ${match[1]}; {advice}")
