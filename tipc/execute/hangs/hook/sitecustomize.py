"""Makes a job's Python process write its stacks when it gets signal 61, so that tipc can show where a job hangs.

tipc puts this folder on the job's PYTHONPATH, so Python runs this file as it starts. That Python may be of any version,
and may not have tipc installed. `processes/dumps.py` sends the signal.
"""

import os
import sys


def new_file():  # type: () -> int
    """Opens an anonymous file to which this process can write its stacks. tipc reads the file through /proc."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("tipc-stacks")
    path = "/tmp/tipc-stacks-" + str(int.from_bytes(os.urandom(8), "big"))
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return descriptor


def listen():  # type: () -> None
    import faulthandler

    descriptor = new_file()
    if descriptor <= 2:  # It got the number of a standard stream that the job has closed.
        os.close(descriptor)
        return

    def part_from_parent():  # type: () -> None
        try:
            if "tipc-stacks" in os.readlink("/proc/self/fd/" + str(descriptor)):  # The job may have reused the number.
                own = new_file()
                os.dup2(own, descriptor, inheritable=False)
                os.close(own)
        except OSError:
            return

    os.register_at_fork(after_in_child=part_from_parent)
    faulthandler.register(61, descriptor)  # 61 is a real-time signal. The handler is in C, and needs no GIL.


try:  # noqa: SIM105  # Importing contextlib would slow every start down.
    listen()
except Exception:
    pass  # The job runs all the same, and only its stacks are missing.

folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)
# The job's own module of this name runs next. If there is none, Python expects the ImportError.
this = sys.modules.pop("sitecustomize")  # The variable keeps this module alive.
__import__("sitecustomize")
