"""Shows the Python stacks of a job that has run into a time limit. `processes/dumps.py` collects them on its node."""
