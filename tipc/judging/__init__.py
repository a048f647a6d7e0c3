"""Judges a job by what it printed and wrote, beyond its exit status."""
