"""Carries out one run, from planning its jobs to recording their results. The CLI and the library both use this."""
