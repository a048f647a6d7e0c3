"""From a `Matrix` to its jobs. Planning is lazy, reads no file and starts no process."""
