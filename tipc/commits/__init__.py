"""Runs jobs at other commits: `tipc ab` and `tipc bisect`."""
