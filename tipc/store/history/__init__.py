"""The history: an SQLite index of every run that was started from this folder. The journals remain the truth."""
