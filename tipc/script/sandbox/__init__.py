"""Runs a command in a sandbox that limits the resources it can use.

The command has no network, and cannot change files or signal processes outside the sandbox. `choice` picks bubblewrap
where that works, and Landlock elsewhere. The supervisor imports this file, so keep its imports light.
"""

from tipc.errors import TipcError


class NoSandbox(TipcError):
    """This machine lets neither bubblewrap nor Landlock work."""
