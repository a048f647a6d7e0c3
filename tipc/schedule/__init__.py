"""Decides which job starts next, and on which cards. It reads no clock and starts no process."""
