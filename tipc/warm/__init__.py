"""Starts Python jobs warm, by forking them from a process that has done their imports. `inside/` is its code."""
