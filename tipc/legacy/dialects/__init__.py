"""Holds one module for each fork of the bash driver. docs/dialects.md shows how to add one."""
