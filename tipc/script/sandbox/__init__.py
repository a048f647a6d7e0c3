"""Runs a command with no network, limited resources, and no way to change real files or signal other processes.

The module `choice.py` picks bubblewrap where that works, and Landlock elsewhere.
"""

# Keep these imports light, since each recording under Landlock starts a new Python process that imports this file.
from tipc.errors import TipcError


class NoSandbox(TipcError):
    """This machine lets neither bubblewrap nor Landlock work."""
