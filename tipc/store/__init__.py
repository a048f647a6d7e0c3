"""Writes and reads what runs leave on disk: run folders, journals and the history."""
