"""Folds the commands of a recording into the steps and axes of a matrix. `fold` is the entry point."""
