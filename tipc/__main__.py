"""Starts the command line. It imports nothing heavy until Ctrl-C can be caught."""

import os
import sys


def main() -> None:
    try:
        if sys.getfilesystemencoding() != "utf-8":
            # A matrix is UTF-8, so in another locale its paths and commands could not be passed on or printed.
            os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
        from tipc.cli import main as command_line

        command_line(prog_name="tipc")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
