"""Which earlier results still hold: the key of a job, and the one decision for `--resume` and `--changed`."""
