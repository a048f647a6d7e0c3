"""Runs bash in a Landlock sandbox, which works even where user namespaces are forbidden.

The work is done by `supervisor.py`, which this module starts as a separate process.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tipc.errors import TipcError
from tipc.script.sandbox import kernel
from tipc.script.sandbox.limits import MAX_PROCESSES, Disks, Ending, follow
from tipc.script.sandbox.supervisor import STOPPED, Task
from tipc.script.sandbox.syscalls import MACHINE, MACHINES

_START = "import sys; sys.path.append(sys.argv[1]); from tipc.script.sandbox.supervisor import main; main()"
_PROBE = 'cd -P /.tipc/events && echo "$PWD" > probe && read -r line < probe && echo "$line"'


@cache
def problem() -> str | None:
    """Returns the reason why Landlock cannot be used here, or `None` if it can."""
    if MACHINE not in MACHINES or sys.maxsize < 2**32:
        return f"tipc can use Landlock only on {' and '.join(MACHINES)}"
    try:
        kernel.landlock_version()
    except OSError as error:
        return f"Landlock, which came with Linux 5.13, is not available ({error.strerror})"
    with tempfile.TemporaryDirectory(prefix="tipc-") as name:
        scratch = Path(name).resolve()
        if os.statvfs(scratch).f_flag & os.ST_NOEXEC:  # A copy of a script would fail `test -x` there.
            return f"Landlock needs a TMPDIR that is not mounted noexec, as {scratch.parent} is"
        (scratch / "shared/events").mkdir(parents=True)
        command = [shutil.which("bash") or "bash", "-c", _PROBE]
        try:
            said = run(command, folders=[str(scratch.parent)], env={}, scratch=scratch, excess=lambda: None).output
        except TipcError as error:
            return str(error)
    return None if said == "/.tipc/events\n" else f"Landlock does not work here: {said.strip()[:200]}"


def run(
    command: Sequence[str],
    *,
    folders: Sequence[str],
    env: Mapping[str, str],
    scratch: Path,
    excess: Callable[[], str | None],
) -> Ending:
    (root := scratch / "root").mkdir()
    (scratch / "shared").rename(root / ".tipc")
    (scratch / "shared").symlink_to(root / ".tipc")
    task = Task([*command], {**env}, [*folders], str(root), kernel.landlock_version(), MAX_PROCESSES, os.getpid())
    disks = Disks()
    with tempfile.TemporaryFile(dir=scratch) as given, tempfile.TemporaryFile(dir=scratch) as errors:
        given.write(json.dumps(task).encode())
        given.seek(0)
        words = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _START]
        words.append(str(Path(__file__).parents[3]))
        with subprocess.Popen(
            words, stdin=given, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
        ) as supervisor:
            assert supervisor.stdout
            try:
                disks.excess([str(root)])
                ending = follow(supervisor.stdout.fileno(), lambda: excess() or disks.excess([str(root)]))
            except BaseException:
                _stop(supervisor)
                raise
            if ending.excess:
                _stop(supervisor)
                return ending
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    if supervisor.returncode == STOPPED:
        return ending._replace(excess=said)
    if supervisor.returncode or said:
        raise TipcError(f"Landlock does not work here: {said or 'its supervisor was killed'}")
    return ending


def _stop(supervisor: "subprocess.Popen[bytes]") -> None:
    """Stops the script and its supervisor process, first by asking and then with SIGKILL.

    When the supervisor dies, the kernel kills any of the script's processes that remain.
    """
    supervisor.terminate()
    with suppress(subprocess.TimeoutExpired):
        supervisor.wait(5)
    supervisor.kill()
