"""Decides which earlier results `--resume` and `--changed` can reuse.

A result is reused only if the job's *key* is unchanged. The key holds digests of its command, files and environment.
"""
