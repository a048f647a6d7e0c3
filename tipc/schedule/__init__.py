"""Decides which job starts next, and on which cards. It knows no clock and no process."""
