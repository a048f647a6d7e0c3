"""Makes all the runs on a machine, of any user, take turns on its cards."""
