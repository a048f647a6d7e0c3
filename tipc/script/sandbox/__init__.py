"""Runs a command with no network, no write and no signal outside, and limits on all that it can use up.

`choice` picks bubblewrap where that works, and Landlock elsewhere. The supervisor imports this file, so it stays light.
"""

from tipc.errors import TipcError


class NoSandbox(TipcError):
    """This machine lets neither bubblewrap nor Landlock work."""
