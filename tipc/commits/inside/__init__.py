"""Runs on the interpreter of a job at another commit. It must work on Python 3.7, without tipc."""
