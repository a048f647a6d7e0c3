"""Starts a command on this machine, and finds and ends every process that it starts."""
