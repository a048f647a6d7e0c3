"""Records a run in the history. A broken history never stops the run."""

import shlex
from pathlib import Path

from tipc.model.results import Results
from tipc.plan.suite import Suite
from tipc.store.history.database import HistoryError, history_path, opened
from tipc.store.history.pending import catch_up, drop_note, leave_note
from tipc.store.history.reading import with_past
from tipc.store.history.writing import add_journal
from tipc.store.journal_reader import Journal

_PATIENCE = 5.0  # This is in seconds. Another run holds the lock for about a second per 20,000 jobs.


class HistoryRecorder:
    def __init__(self, suite: Suite, folder: Path) -> None:
        """Lists this run in `.tipc/pending`, so that even if the run dies, tipc can add it to the history later.

        The journal's first line must already be written.
        """
        files = [planner.key for planner in suite.planners]
        self._note = leave_note(folder, suite.mode, files) if history_path() else None
        self.problem: str | None = None

    def finish(self, journal: Journal) -> Results:
        """Adds the run to the history, and returns its results together with each job's results in earlier runs."""
        results = journal.latest_results()
        if history_path() is None:
            return results
        try:
            with opened(write=True, patience=_PATIENCE) as database:
                add_journal(database, journal)
            if self._note:
                drop_note(self._note)
            catch_up()
            return with_past(results)
        except HistoryError as error:
            by_hand = f"run `tipc history add {shlex.quote(str(journal.folder))}`, or --changed will not know of it"
            advice = "a later run will add this one" if self._note else by_hand
            self.problem = f"{error}; once that is put right, {advice}"
            return results
