"""Warns where the matrix will differ from the script: `$(date)` keeps its recorded value, and `ulimit` is left out."""

import re
from collections.abc import Iterator

from tipc.errors import Fault
from tipc.script.recording.actions import Action
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Trace

_SET_BY_BASH = ("EUID", "FUNCNAME", "HOSTNAME", "LINENO", "OLDPWD", "OPTARG", "PPID", "PWD", "RANDOM", "REPLY", "UID")


def caveats(actions: list[Action], first: Trace, sources: Sources) -> list[Fault]:
    return [
        *_fixed_times(actions, first, sources),
        *_fixed_values(first, sources),
        *_empty_variables(actions, first, sources),
        *_left_out(first, sources),
    ]


def _fixed_values(first: Trace, sources: Sources) -> Iterator[Fault]:
    """Warns of values such as `$RANDOM` or `hostname`, which would differ in the next run or on another machine."""
    found = [
        (event.place, event.words[0])
        for event in first.events
        if event.kind == "tool"
        and event.words[0] in ("hostname", "nproc", "shuf")
        and event.streams[1].startswith("pipe:")
        and event.streams[1] != first.screen
    ]
    found += [
        (place, match[1])
        for place, match in sources.search(r"(\$\$|\bS?RANDOM\b)")
        if not re.search(r"\b(kill|echo)\b", match.string)
    ]
    for place, name in found:
        yield sources.fault(place, f"the matrix keeps what `{name}` gave in the recording", warning=True)


def _left_out(first: Trace, sources: Sources) -> Iterator[Fault]:
    for event in first.events:
        if event.kind == "limit":
            message = f"`{event.words[0]}` is left out; do that before you start tipc"
            yield sources.fault(event.place, message, warning=True)
        elif event.kind == "question":
            yield sources.fault(event.place, "the script asks for input here, and got none", warning=True)


def _empty_variables(actions: list[Action], first: Trace, sources: Sources) -> list[Fault]:
    """Warns of environment variables that a command uses and that were not set during the recording."""
    known = {*first.env, *re.findall(r"(?<![\w${])[A-Z]\w*", sources.text), *_SET_BY_BASH}
    is_job = "#SBATCH" in sources.text or any(event.kind == "submitted" for event in first.events)
    texts = {action.event.place: action.event.fields["text"] for action in actions}
    return [
        sources.fault(place, f"${name} is not set, so the matrix has nothing in its place", warning=True)
        for place, text in texts.items()
        for name in re.findall(r"\$\{?([A-Z]\w*+)(?![:=+-])", re.sub(r"'[^']*'|\\.", "", text))
        if name not in known and not name.startswith("BASH") and not (is_job and name.startswith("SLURM"))
    ]


def _fixed_times(actions: list[Action], first: Trace, sources: Sources) -> list[Fault]:
    text = "\0".join(
        text
        for each in actions
        for text in (*each.texts, *(word.text for word in each.tail), each.log or "", *each.env.values())
    )
    times = {
        event.place: printed
        for event in reversed(first.events)
        if event.words[:1] == ["date"] and len(printed := event.fields.get("printed", "")) > 3 and printed in text
    }
    return [
        sources.fault(place, f"the matrix keeps the time of its recording, {printed}", warning=True)
        for place, printed in sorted(times.items())
    ]
