"""Finds out whether a script ran to its end, and whether an error made bash skip a command."""

import os
import re
from collections.abc import Mapping
from itertools import zip_longest

from tipc.errors import Fault
from tipc.script.recording import programs
from tipc.script.recording.pipelines import in_order
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import STARTED, Event, Place, Trace
from tipc.script.recording.unknowns import cannot_know

_MESSAGE = re.compile(
    r"^(?P<file>[^\n:]+): (?:eval: |command substitution: )?line (?P<line>[0-9]+): (?P<text>.*)", re.M
)


def refuse_unsupported(first: Trace, sources: Sources) -> None:
    for event in first.events:
        if event.kind == "unsupported":
            place = event.place if event.place.line else Place("", int(event.fields.get("line") or 0))
            raise sources.error(place, f"tipc cannot record {event.fields['text']}")
        if event.status == 153:
            raise sources.error(event.place, "the script writes a file of over 100 MB, so its recording was stopped")


def check_ending(first: Trace, sources: Sources) -> list[Fault]:
    """Refuses a script that stopped early, or in which bash skipped a command. Returns warnings for lesser errors."""
    events = in_order(first)
    messages = [match for match in _MESSAGE.finditer(first.output) if not match["file"].startswith("/.tipc/")]
    places = {event.place for event in events if event.kind == "announce"}
    warnings = []
    for match in messages:
        place, text = Place(match["file"], int(match["line"])), match["text"].strip()
        line = sources.line(place)
        is_required = (name := re.match(r"(\w+): ", text)) and re.search(rf"\$\{{{name[1]}:?\?", line)
        if is_required or re.search(r"unbound variable|syntax error near|unexpected (EOF|end of file)|\$'.*\\r'", text):
            advice = (
                "; save it with Unix line ends"
                if any(each.endswith("\r") for each in sources.lines(place.file))
                else ""
            )
            raise sources.error(place, f"bash stops here: {text}{advice}")
        if text.endswith(": No such file or directory") and place not in places:
            missing = text.rpartition(": ")[0]
            if STARTED in first.output[: match.start()]:
                raise sources.error(place, cannot_know(f"what a program will have written to {missing}"))
            warnings.append(sources.fault(place, f"{missing} does not exist", warning=True))
        elif re.search(r"syntax error|ambiguous redirect|bad substitution", text):
            if "syntax error" not in text:
                raise sources.error(place, f"bash gives up a command here: {text}")
            warnings.append(sources.fault(place, f"bash gives up a command here: {text}", warning=True))
    _refuse_lost_programs(events, sources, {Place(each["file"], int(each["line"])): each["text"] for each in messages})
    if stop := early_stop(first):
        last, status = stop
        place = Place(messages[-1]["file"], int(messages[-1]["line"])) if messages and not last else Place("", 0)
        raise sources.error(last.place if last else place, f"the script stops with status {status}{last_words(first)}")
    return warnings


def early_stop(first: Trace) -> tuple[Event | None, int | None] | None:
    """Checks whether the script, or something that it ran through `sbatch` or `xargs`, stopped before its end.

    If so, it returns the last recorded event and the exit status. Otherwise it returns `None`.
    """
    last = None
    for event in in_order(first):
        if event.kind == "ended":
            if "job" in event.fields and event.status and last and _ends_script(last, event.status):
                return last, event.status
        elif event.kind != "trap" and not event.fields.get("trapped"):
            last = event
    if first.status != 0 and (first.status is None or last is None or _ends_script(last, first.status)):
        return last, first.status
    return None


def _ends_script(last: Event, status: int) -> bool:
    """Says whether a non-zero exit status means that the script stopped early, as with `exit 1` or `set -e`.

    A script can also run to its end and exit 1, for example if its last line is `[ -f x ] && rm x`.
    """
    return last.kind == "exit" or "e" in last.fields["options"] + last.fields["strict"] or status > 125


def _refuse_lost_programs(events: list[Event], sources: Sources, said: Mapping[Place, str]) -> None:
    seen = {event.fields.get("announced") for event in events}
    for event, following in zip_longest(events, events[1:]):
        is_lost = event.kind == "announce" and event.fields["id"] not in seen
        # When a trap starts, bash reports the last command again.
        is_repeat = following is not None and following.kind == "trap"
        if is_lost and not is_repeat and os.path.basename(event.words[0]) not in programs.TOOLS | programs.IDLE:
            reason = said.get(event.place, "one of its redirections or variables fails")
            raise sources.error(event.place, f"bash does not start `{event.words[0]}`: {reason}")


def last_words(first: Trace) -> str:
    lines = [line.strip() for line in first.output[-5000:].split("\n") if line.strip() not in ("", STARTED)]
    last = re.sub(r"^/\.tipc/\S+: line [0-9]+: ", "", lines[-1]) if lines else ""
    return last and f"; its last line was: {last[:200]}"
