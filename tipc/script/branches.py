
from tipc.script import programs
from tipc.script.pipelines import Pipeline
from tipc.script.trace import Event


class Branches:
    """Finds the background process, or branch, that each command runs in.

    Where background processes are nested, the outermost one counts, unless it only starts others, as `parallel &` does.
    """

    def __init__(self, events: list[Event], pipelines: list[Pipeline]) -> None:
        self._background = {event.fields["pid"] for event in events if event.kind == "background"}
        self._inner: dict[str, dict[str, None]] = {}
        self._working: set[str] = set()
        self.with_programs: set[str] = set()
        self.with_others: set[str] = set()  # those that start a program in a background of their own
        waiting: set[str] = set()
        for pipeline in pipelines:
            pids = self.around(*pipeline.commands)
            if pipeline.main.words[0] == "wait":
                waiting.update(pids)
            elif pipeline.programs or pipeline.sinks or programs.changes_files(pipeline.main.words):
                self._working.update(pids[-1:], waiting.intersection(pids))
                for depth, pid in enumerate(pids):
                    self._inner.setdefault(pid, {}).update(dict.fromkeys(pids[depth + 1 :]))
            if pipeline.programs:
                self.with_programs.update(pids)
                self.with_others.update(pids[:-1])

    def around(self, *events: Event) -> list[str]:
        """Returns the ids of the background processes that enclose these events, outermost first."""
        pids = dict.fromkeys(pid for event in events for pid in event.fields["pids"].split())
        return [pid for pid in pids if pid in self._background]

    def of(self, *events: Event) -> str | None:
        return next((pid for pid in self.around(*events) if pid in self._working), None)

    def within(self, pids: list[str]) -> list[str]:
        return [inner for pid in pids for inner in self._inner.get(pid, ())]
