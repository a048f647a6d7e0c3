"""Runs jobs: the run loop, each job's attempts and logs, and the cards that they use."""
