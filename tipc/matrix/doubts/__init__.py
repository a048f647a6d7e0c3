"""Warnings about what a TOML matrix may say, but its author can hardly have meant."""
