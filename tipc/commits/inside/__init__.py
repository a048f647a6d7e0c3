"""Holds the code that `ab` and `bisect` load into a job's own Python. It must work on Python 3.7, without tipc."""
