"""Starts Python jobs warm, by forking them from a process that has already done their imports.

`inside/` holds the code which that process runs.
"""
