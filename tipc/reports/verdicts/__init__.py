"""Holds a run against earlier ones. `compare`, the summary and the page only show what this finds."""
