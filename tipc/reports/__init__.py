"""Writes results, comparisons and histories in each report format."""
