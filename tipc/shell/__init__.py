"""Reads and writes bash text, without running it.

There are three separate parsers on purpose, since a mistake has a different cost in each:

- `position` knows which quotes and brackets are open at a point, exactly as bash does. `quoting` relies on it to keep
  a value from becoming code, and `tilde` to find a `~` that stays text.
- `words` splits text into words and operators. Its `literal_command` gives up on anything that bash would expand.
  `mentions` uses the same tokens and never gives up, since an extra file name only costs a rerun.
- `assignments` finds `NAME=value` only where a command starts, even inside `bash -c '…'`, since what it finds is
  refused as an error.
"""
