"""Finds what a matrix can say, but its author can hardly have meant."""
