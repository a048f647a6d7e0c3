"""Finds out where a job stands that has run into a time limit. `processes/dumps.py` does the part on its node."""
