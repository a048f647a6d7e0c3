"""Runs jobs: their attempts and checks, and the places where their processes run."""
