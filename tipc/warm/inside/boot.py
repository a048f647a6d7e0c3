"""Starts a warm process, which imports the `preload` modules and then forks the jobs.

This script must be valid in every Python version, so that it can report a Python that is too old.
"""

import sys

if __name__ == "__main__":
    started_with = set(sys.modules)
    if not (getattr(sys.flags, "isolated", 0) or getattr(sys.flags, "safe_path", 0)):
        del sys.path[0]  # This removes the folder of this script.

    import os

    if sys.hexversion < 0x03070000 or sys.implementation.name != "cpython":
        os.write(int(sys.argv[1]), b"unfit warm starts need CPython 3.7 or later\n")
        sys.exit()

    # Use an empty stand-in for tipc's top package, whose own code needs a newer Python and other libraries.
    real = {name: sys.modules.pop(name) for name in started_with if name.partition(".")[0] == "tipc"}
    sys.modules["tipc"] = type(sys)("tipc")
    sys.modules["tipc"].__path__ = [__file__.rsplit("/", 3)[0]]
    try:
        from tipc.warm.inside.server import serve_forks
    except ImportError as error:
        os.write(int(sys.argv[1]), b"unfit this Python lacks the module " + str(error.name).encode() + b"\n")
        sys.exit()
    for name in [name for name in sys.modules if name.partition(".")[0] == "tipc"]:
        del sys.modules[name]
    sys.modules.update(real)

    sys.exit(serve_forks(started_with).run())
