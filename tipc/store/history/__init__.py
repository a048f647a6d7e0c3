"""Keeps the history, an SQLite index of every run started from this folder. It is built from the runs' journals.

The journals remain the authoritative record.
"""
