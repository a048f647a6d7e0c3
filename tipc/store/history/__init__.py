"""Keeps the history, an SQLite index of every run started from this folder. The journals remain the truth."""
