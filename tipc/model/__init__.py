"""Holds the plain data that all of tipc shares: steps, jobs, results and events."""
