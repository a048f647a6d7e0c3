"""Runs a command with no network, limited resources, and no way to change real files or signal other processes.

`choice` picks bubblewrap where that works, and Landlock elsewhere. Keep this file's imports light, since each Landlock
recording starts a new Python process that imports it.
"""

from tipc.errors import TipcError


class NoSandbox(TipcError):
    """This machine lets neither bubblewrap nor Landlock work."""
