"""Lets all tipc runs on a machine take turns on its cards. A job holds a lease on each card that it uses."""
