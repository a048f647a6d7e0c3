"""Decides which earlier results still hold, for both `--resume` and `--changed`, by comparing each job's key."""
