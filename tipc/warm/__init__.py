"""Speeds up Python jobs with `preload`, by forking them from a process that has already done their imports.

That process is called a warm process, and `inside/` holds its code. A job that starts in the usual way starts cold.
"""
