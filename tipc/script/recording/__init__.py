"""Finds out what a script starts, by running it in a sandbox. `record` is the entry point."""
