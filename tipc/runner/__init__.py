"""Runs a plan: the scheduler decides what may start, an executor starts it, and listeners get the events."""
