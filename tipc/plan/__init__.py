"""Turns a matrix into its jobs. Planning is lazy, and starts no process."""
