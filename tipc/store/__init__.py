"""What a run leaves on disk, and what later runs and reports read from there."""
