"""Writes the plan as a bash script that runs one job at a time, for `plan --format shell`."""

import math
import os
import shlex
import socket
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from tipc.errors import TipcError
from tipc.execute.processors import THREADS_VARIABLE, threads_for
from tipc.execute.readiness import DEFAULT_SECONDS
from tipc.masking import Masker
from tipc.matrix.settings import all_settings
from tipc.matrix.spec import MatrixSpec, is_late, names_read
from tipc.model.job import Allocation, EdgeKind, Job, NeededJob
from tipc.model.paths import job_folder
from tipc.model.values import BadValue
from tipc.plan.secrets import masker_for
from tipc.plan.suite import Suite
from tipc.store.folder import HOME
from tipc.text import one_line

_FLAGS = ("skip_if", "allow_failure", "always")
_PORTS = range(20_000, 32_000)  # Linux picks only higher ports by itself.


def script_lines(suite: Suite, jobs: Iterable[Job]) -> Iterator[str]:
    specs = [planner.spec for planner in suite.planners]
    mask = masker_for(suite.planners)
    if all(map(_is_plain, specs)):
        yield "#!/usr/bin/env bash\nset -e -o pipefail"
        yield from (f"\n# {one_line(job.id)}\n(\n{_in_place(job, job.command, mask)}\n) </dev/null" for job in jobs)
        return
    has_services = any("ready" in step for spec in specs for step in spec.steps.values())
    script = _Script(_count_clients(suite) if has_services else Counter(), mask)
    yield "#!/usr/bin/env bash\nset -o pipefail\n\n" + Path(__file__).with_suffix(".sh").read_text().rstrip()
    yield from script.lines(jobs)
    yield '\nexit "$tipc_status"'


def _is_plain(spec: MatrixSpec) -> bool:
    """Tells whether the script for this matrix can be a simple list of commands.

    Features such as services and `skip_if` need a longer script, with helper functions.
    """
    names = {name for _, setting in all_settings(spec) for name in names_read(setting)} - {"job.gpus"}
    return not any(map(is_late, names)) and not any(step.keys() & {"ready", *_FLAGS} for step in spec.steps.values())


def _count_clients(suite: Suite) -> Counter[str]:
    from tipc.session.services import Services, check_order

    services = Services()
    for job in suite.jobs():
        services.add(job)
    check_order(suite.jobs(), services.clients)
    return services.clients


class _Script:
    """Writes the part of the bash script that runs the jobs, in the order that `tipc run` would use.

    The script starts a service, such as a model server, before its first client job, and stops it after the last. The
    service is stopped sooner if another job needs the same GPUs or lock.
    """

    def __init__(self, clients: Counter[str], mask: Masker) -> None:
        self._mask = mask
        self._clients = Counter(clients)  # This counts each service's clients that are still to run.
        self._services: dict[str, Job] = {}  # These services still have clients to run.
        self._running: dict[str, Job] = {}
        self._ports: dict[str, int] = {}
        self._folder = os.path.abspath(os.path.join(HOME, "script"))

    def lines(self, jobs: Iterable[Job]) -> Iterator[str]:
        held_back: list[Job] = []  # These must wait for a service to end, or for another held-back job.
        for job in jobs:
            held_back.append(job)
            while (index := self._first_free(held_back)) is not None:
                yield from self._add(held_back.pop(index))

    def _first_free(self, jobs: list[Job]) -> int | None:
        serving = {target for service in self._services.values() for target in service.key.targets}
        unwritten: set[object] = set()
        for index, job in enumerate(jobs):
            if not any(
                edge.target in unwritten or (edge.kind is EdgeKind.ENDED and edge.target in serving)
                for edge in job.edges
            ):
                return index
            unwritten.update(job.key.targets)
        return None

    def _add(self, job: Job) -> Iterator[str]:
        if job.is_service:
            self._services[job.id] = job
            if self._clients[job.id]:
                return
        together = self._with_its_services(job)
        for other in reversed(list(self._running.values())):
            if other.id not in together and any(_clash(other, each) for each in together.values()):
                yield from self._stop(other)
        for each in together.values():
            if each.id not in self._running:
                yield self._start(each)
        yield from self._finish(job)

    def _with_its_services(self, job: Job) -> dict[str, Job]:
        together: dict[str, Job] = {}
        for service in job.targets(EdgeKind.READY):
            together |= self._with_its_services(self._services[service])
        return together | {job.id: job}

    def _finish(self, job: Job) -> Iterator[str]:
        yield from self._stop(job)
        self._services.pop(job.id, None)
        self._ports.pop(job.id, None)
        for service in job.targets(EdgeKind.READY):
            self._clients[service] -= 1
            if not self._clients[service]:
                yield from self._finish(self._services[service])

    def _stop(self, service: Job) -> Iterator[str]:
        if self._running.pop(service.id, None):
            for client in [each for each in self._running.values() if service.id in each.targets(EdgeKind.READY)]:
                yield from self._stop(client)
            yield f"tipc_stop {shlex.quote(service.id)}"

    def _start(self, planned: Job) -> str:
        lines = [f"\n# {one_line(planned.id)}"]
        users = [*planned.named_needs.values(), *([planned.id] if "job.dir" in planned.rules.late_names else [])]
        if users:
            lines.append(shlex.join(["tipc_folder", *(job_folder(self._folder, job_id) for job_id in users)]))
        if "job.port" in planned.rules.late_names:
            self._ports[planned.id] = self._free_port(planned.id)
            lines.append(f"tipc_port {self._ports[planned.id]}")
        job = self._allocated(planned)
        commands = {"tipc_skip_if": job.rules.skip_if, "tipc_command": job.command, "tipc_ready": job.rules.ready}
        lines += [f"{name}() {{\n{_in_place(job, text, self._mask)}\n}}" for name, text in commands.items() if text]
        flags = [flag for flag in _FLAGS if getattr(job.rules, flag)]
        if job.rules.allowed_error:
            flags.remove("allow_failure")
            lines.append(f"tipc_error={shlex.quote(job.rules.allowed_error)}")
            flags.append("known_error")
        words = [job.id, ",".join(flags), *job.needs]
        if job.is_service:
            self._running[job.id] = planned
            seconds = math.ceil(min(job.rules.timeout or DEFAULT_SECONDS, 10**9))
            return "\n".join([*lines, f"tipc_start {seconds} {shlex.join(words)}"])
        return "\n".join([*lines, f"tipc_run {shlex.join(words)}"])

    def _allocated(self, job: Job) -> Job:
        needs = {
            step: NeededJob(job_folder(self._folder, job_id), "127.0.0.1", self._ports.get(job_id, 0))
            for step, job_id in job.named_needs.items()
        }
        try:
            return job.allocated(Allocation(None, job_folder(self._folder, job.id), self._ports.get(job.id), needs))
        except BadValue as error:
            raise TipcError(f"{job.id}: {error.message}") from None

    def _free_port(self, job_id: str) -> int:
        """Returns a free port for the job. The same job usually gets the same port each time."""
        start = zlib.crc32(job_id.encode(errors="surrogatepass"))
        for port in (_PORTS[(start + step) % len(_PORTS)] for step in range(len(_PORTS))):
            if port not in self._ports.values() and _is_free(port):
                return port
        raise TipcError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True


def _clash(one: Job, other: Job) -> bool:
    cards = set(one.gpus.cards if one.gpus else ()) & set(other.gpus.cards if other.gpus else ())
    return bool(cards) or (one.rules.lock is not None and one.rules.lock == other.rules.lock)


def _in_place(job: Job, command: str, mask: Masker) -> str:
    """Prefixes the command with the lines that set the job's folder and environment."""
    setup = [] if job.cwd == "." else [f"cd {shlex.quote(os.path.join('.', job.cwd))}"]
    setup += [f"export {name}={shlex.quote(value)}" for name, value in job.env.items()]
    if threads := threads_for(job):
        setup.append(f'export {THREADS_VARIABLE}="${{{THREADS_VARIABLE}:-{threads}}}"')
    mask.learn_from(*job.texts)
    return _without_secrets("\n".join([*setup, command]), mask)


def _without_secrets(text: str, mask: Masker) -> str:
    """Replaces each secret with a variable, which the script reads from its environment when it runs."""
    pieces, done = [], 0
    for start, end in mask.places(text):
        name = mask.variable_for(text[start:end])
        pieces += [shlex.quote(text[done:start]), f'"${{{name}:?set it to the secret that this script leaves out}}"']
        done = end
    return f"eval {''.join(pieces)}{shlex.quote(text[done:])}" if pieces else text
