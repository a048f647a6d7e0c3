"""Starts a command on this machine, and finds and ends all of that command's processes."""
