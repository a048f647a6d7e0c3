"""Reads, checks and writes a matrix, and works out its values and templates."""
