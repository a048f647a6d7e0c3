"""Warm starts: Python jobs are forked from a process that has done their imports. `inside/` is that process."""
