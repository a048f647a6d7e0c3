"""Holds the plain data that every layer shares: steps, jobs and their edges, results and events."""
