"""Supervises jobs: this small process starts one command at a time, and waits until all its processes are gone.

The supervisor adopts the command's orphans, so once it has no children, nothing of the job is left. If tipc goes away
for any reason, the supervisor ends the job as tipc would have.

Each supervisor leads a new Unix session, and the command runs inside that session. If the command were the leader
itself, its calls to `setsid` or `setpgrp` would fail.

This file runs by itself, on any Python from 3.7 on, and imports nothing of tipc.

tipc sends requests over a socket, which is the supervisor's standard input. A request is a marshalled dict, preceded by
its length. File descriptors come with it: one for the job's output, and others to keep open until the job ends. The
supervisor answers with these lines:

    started PID                   the supervisor's own id
    unstarted ERRNO WHAT          WHAT is `folder` or `program`; nothing more follows
    objects REASON                the command was forked from a warm process, and found that it must start cold
    exited STATUS SECONDS PEAK    the command has ended; PEAK is its largest resident size, in kB
    gone SURE                     all that it started has ended too; SURE is 0 where orphans cannot be adopted
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` and `socket` are slow to import.
import _socket
import errno
import marshal
import os
import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_MOST_DESCRIPTORS = 250
_SECONDS_BETWEEN_LOOKS = 0.05


def process_name(token: str) -> str:
    """Returns the name that a job's supervisor gives itself, so that a later run can find it.

    The name does not contain "tipc". That way, supervisors survive `pkill -9 tipc` and can still end their jobs.
    """
    # Linux keeps only 15 characters of a process's name.
    return f"job-{token}"[:15]


def serve(connection: Any, start: Callable[[dict[str, Any], int], int], objection: Callable[[], str] = str) -> None:
    """Runs the jobs that tipc requests over `connection`, one at a time, until tipc goes away.

    `start(request, output)` starts a job and returns its process id.
    """
    # A job may signal its whole process group, as with `trap 'kill 0' EXIT`.
    signal.pthread_sigmask(signal.SIG_SETMASK, range(1, 32))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    adopts = adopt_orphans(True)
    while True:
        request, descriptors = receive(connection)
        if request is None:
            return
        rename(process_name(request["token"]))
        began, mark = time.monotonic(), descriptors[2] if request.get("has_mark") else None
        try:
            pid = start(request, descriptors[0])
        except OSError as error:
            answer = f"unstarted {error.errno} {'folder' if error.filename == request['cwd'] else 'program'}"
            pid = 0
        if pid:
            tell(connection, f"started {os.getpid()}")
            exits = _exits(connection, descriptors[1:], request["grace"], mark)
            answer = _await_command(pid, began, exits)
            # `objection` returns a reason if the job has to run again without `preload`, and "" otherwise.
            if objection():
                answer = f"objects {objection()}\n{answer}"
            if has_children():
                tell(connection, answer)
                for _ in exits:
                    pass
                answer = f"gone {adopts:d}"
            else:
                answer += f"\ngone {adopts:d}"
        _touch(mark)
        for descriptor in descriptors[1:]:
            os.close(descriptor)
        tell(connection, answer)
        os.close(descriptors[0])  # Closing the output any earlier would wake tipc twice for each job.


def receive(connection: Any) -> tuple[Any, list[int]]:
    """Returns the next request and its descriptors, or `None` once tipc has gone."""
    try:
        space, flags = _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS), _socket.MSG_CMSG_CLOEXEC | _socket.MSG_WAITALL
        head, extras, _, _ = connection.recvmsg(4, space, flags)
        size, body = int.from_bytes(head, "big"), b""
        while len(body) < size:
            more = connection.recv(size - len(body))
            if not more:
                return None, []
            body += more
    except OSError:
        return None, []
    descriptors = [number for _, _, data in extras for number in memoryview(data).cast("i")]
    return marshal.loads(body) if body else None, descriptors


def _spawn(request: dict[str, Any], output: int, environment: dict[bytes, bytes]) -> int:
    """Starts the requested command, and returns its process id.

    `request["ways"]` holds argument lists to try in order, such as the program itself and then bash.
    """
    os.chdir(request["cwd"])
    environment = {**environment, **request["env"]}
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
    ]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    for words in request["ways"]:
        try:
            program = _find(words[0], environment.get(b"PATH"))
            return os.posix_spawn(
                program, words, environment, file_actions=streams, setsigmask=(), setsigdef=ignored_by_python
            )
        except OSError as error:
            failure = error
    raise failure


def _find(program: bytes, path: bytes | None) -> bytes:
    """Finds the program that bash would start.

    `posix_spawnp` could pick another one, since it skips a script whose `#!` interpreter is missing.
    """
    if b"/" in program:
        return program
    for folder in () if path is None else path.split(b":"):
        if folder.startswith(b"~"):  # Only bash expands this.
            break
        place = os.path.join(folder or b".", program)
        if os.access(place, os.X_OK) and os.path.isfile(place):
            return place
    raise FileNotFoundError(errno.ENOENT, "not found")


def _await_command(pid: int, began: float, exits: Iterator[tuple[int, int, Any]]) -> str:
    _, status, usage = next(each for each in exits if each[0] == pid)
    code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return f"exited {code} {time.monotonic() - began:.6f} {usage.ru_maxrss}"


def _exits(connection: Any, held: list[int], grace: float, mark: int | None) -> Iterator[tuple[int, int, Any]]:
    """Yields the `wait4` result of each child as it ends, until none is left.

    If tipc dies meanwhile, the supervisor ends the job and exits.
    """
    hang_up = select.poll()
    hang_up.register(connection.fileno(), 0)  # A hang-up is reported without being asked for.
    while True:
        try:
            ended = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if ended[0]:
            yield ended
        elif hang_up.poll(0):
            _end_job(held, grace)
            _touch(mark)
            os._exit(0)
        else:
            signal.sigtimedwait([signal.SIGCHLD], _SECONDS_BETWEEN_LOOKS)


def _end_job(held: list[int], grace: float) -> None:
    """Ends the job with SIGTERM, and with SIGKILL after `grace` seconds.

    It discards the job's output meanwhile, so that a signal handler which prints cannot block on a full pipe.
    """
    outputs = select.poll()
    for descriptor in held:
        outputs.register(descriptor, select.POLLIN)
    _signal_descendants(signal.SIGTERM, signal.SIGCONT)  # A paused process needs SIGCONT to act on SIGTERM.
    deadline = time.monotonic() + grace
    while has_children() and time.monotonic() < deadline:
        for descriptor, _ in outputs.poll(_SECONDS_BETWEEN_LOOKS * 1000):
            if not _discard(descriptor):
                outputs.unregister(descriptor)
    kill_descendants()


def _touch(mark: int | None) -> None:
    """Records when a job ended, by updating the modification time of `mark`, an open file in the run folder.

    If tipc is killed, the next run uses this time to tell a job's output from the user's edits. Any file that changed
    after the job ended counts as an edit.
    """
    try:
        if mark is not None:
            os.utime(mark)
    except OSError:
        return  # The next run then takes the job's files for edits, and reruns more.


def _discard(descriptor: int) -> bool:
    """Throws away any output that is waiting on the descriptor, and returns whether more may come."""
    try:
        return bool(os.read(descriptor, 1 << 16))
    except OSError as error:
        # Any other error means that there is nothing to wait for, as with a write-only file.
        return isinstance(error, BlockingIOError)


def kill_descendants() -> None:
    """Kills all descendants and waits until they are gone."""
    seconds = 0.01
    while has_children():
        _signal_descendants(signal.SIGKILL)
        time.sleep(seconds)
        seconds = min(2 * seconds, 1)  # The pause grows, since a process under `sudo` may be impossible to kill.


def _signal_descendants(*numbers: int) -> None:
    """Sends these signals to all of this process's descendants.

    Parents are signalled first. Otherwise a shell would see its child end, and start its next command.
    """
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    descendants = children.pop(os.getpid(), [])
    for pid in descendants:
        descendants += children.pop(pid, [])
    for number in numbers:
        for pid in descendants:
            try:
                os.kill(pid, number)
            except OSError:
                continue


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def tell(connection: Any, line: str) -> None:
    try:
        connection.sendall(f"{line}\n".encode())
    except OSError:
        return  # tipc has gone, which the next wait finds out.


def adopt_orphans(adopts: bool) -> bool:
    try:
        import ctypes

        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0) == 0)
    except (ImportError, OSError):
        return False


def rename(name: str) -> None:
    try:
        descriptor = os.open("/proc/self/comm", os.O_WRONLY)
        try:
            os.write(descriptor, name.encode())
        finally:
            os.close(descriptor)
    except OSError:
        return  # The job's processes can still be found by the token in their environment.


def main() -> None:
    connection = _socket.socket(fileno=0)
    settings, _ = receive(connection)
    if settings is None:
        return
    if settings["detaches"]:
        if os.fork():  # Ray kills the children of a worker that ends, but not an orphan.
            os._exit(0)
        os.setsid()
    serve(connection, lambda request, output: _spawn(request, output, settings["env"]))
    os._exit(0)


if __name__ == "__main__":
    main()
