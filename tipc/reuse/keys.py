"""Works out a job's reuse key, and says what has changed since an earlier result of the job."""

import math
from collections.abc import Callable, Collection, Iterable

from tipc.execute.options import Options
from tipc.matrix.keys import METRIC, STEP
from tipc.model.environment import Tables
from tipc.model.job import Job
from tipc.model.key import Difference, Key, digest
from tipc.model.paths import updated_files
from tipc.model.results import JobResult
from tipc.model.rules import Metric, Rules
from tipc.reuse.environment import Environments
from tipc.reuse.files import Files
from tipc.reuse.files.index import here_since

_RULES = [name for name, key in STEP.keys.items() if key.changes_result and name in Rules._fields]
_METRIC_RULES = ["name", *(name for name, key in METRIC.keys.items() if key.changes_result)]


class Keys:
    """Makes a job's key from three digests: of its command and checks, of its files, and of its environment."""

    def __init__(self, jobs: Callable[[], Iterable[Job]], options: Options, own_paths: Collection[str]) -> None:
        """`jobs` yields every job whose key may be needed. `own_paths` are the paths that tipc itself writes."""
        self._options = options
        self.files = Files(jobs, options.inputs, own_paths)
        executor = (options.executor, *options.executor_options)
        self._environments = Environments(
            executor, options.gpus is not None, options.ignore_env, self.files.script_words
        )
        self._recorded: Tables = {}
        self._here_since = here_since()

    def recall(self, tables: Tables) -> None:
        """Loads the environment variables and package versions of earlier runs, so that tipc can name what changed."""
        self._recorded = tables

    def key(self, job: Job) -> Key:
        return Key(self._job_digest(job), self.files.digest(job), self._environments.digests(job))

    def tables(self, key: Key) -> Tables:
        found = (
            (each, self._environments.tables.get(each, self._recorded.get(each))) for each in key.environment.split()
        )
        return {each: facts for each, facts in found if facts is not None}

    def difference(self, job: Job, key: Key | None, started: float) -> Difference | None:
        """Says what has changed since an earlier run of the job. `key` and `started` come from that run."""
        if key is None:
            return Difference("an earlier release of tipc ran it")
        if key.job != self._job_digest(job):
            return Difference("its command, variables or checks have changed")
        return (
            self.files.difference(job, key.files, started)
            or self._environments.difference(job, key.environment, self._recorded)
            or self._patched_package(key, started)
        )

    def stricter_limit(self, job: Job, result: JobResult) -> Difference | None:
        """Says whether an earlier pass would fail under today's time limit or number of retries.

        Limits are checked here and not in the reuse key. So raising `timeout` for one slow job reruns no other job.
        """
        options = self._options
        limit = options.timeout or job.rules.timeout
        if limit and limit < result.seconds and not (result.time_limit and result.time_limit <= limit):
            return Difference("it took longer than its time limit now allows")
        if result.attempts > 1 + (job.rules.retries if options.retries is None else options.retries):
            return Difference("it took more attempts than it now has")
        return None

    def pending_update(self, job: Job) -> Difference | None:
        is_pending = self._options.update_golden and updated_files(job.rules)
        return Difference("--update-golden writes its stored files") if is_pending else None

    def _patched_package(self, key: Key, started: float) -> Difference | None:
        # The whole run counts, since `preload` imports a library before the job starts.
        began, ended = self.files.run_at(started)
        # A reinstall may have undone a patch. But jobs may install packages, and CI does so in every new checkout.
        installed_after = math.inf if started < self._here_since else ended
        path = self._environments.patched_file(key.environment, began, installed_after)
        return Difference(f"{path} has changed") if path else None

    def _job_digest(self, job: Job) -> str:
        rules = job.rules
        if self._options.preload:
            rules = rules._replace(preload=(*rules.preload, *self._options.preload))
        facts = _set_values(rules, _RULES)
        if rules.metrics:
            facts["metrics"] = [_set_values(metric, _METRIC_RULES) for metric in rules.metrics]
        return digest((job.command, job.cwd, sorted(job.env.items()), job.gpus and job.gpus.hosts, facts))


def _set_values(record: Rules | Metric, names: list[str]) -> dict[str, object]:
    """Returns the named fields whose values are not the default.

    Defaults are left out so that a new field in a later release does not change existing digests.
    """
    defaults = record._field_defaults
    return {name: value for name in names if (value := getattr(record, name)) != defaults.get(name)}
