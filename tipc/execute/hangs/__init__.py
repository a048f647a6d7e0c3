"""Shows the Python stacks of a job that has timed out. `processes/dumps.py` collects the stacks."""
