"""Leases a machine's cards to the runs of all its users, so that their jobs do not collide."""
