"""Reads and writes bash text, without running it.

The modules read a command in different ways, since a mistake has a different cost in each:

- `position` tracks open quotes and brackets exactly as bash does, since a mistake would let a value run as code.
- `words` splits a command into its words, and gives up if bash would expand anything in it.
- `mentions` lists the words that may name a file. It errs towards too many, which only causes a rerun.
- `options` lists the values that may be secrets. It errs towards too many, which only masks more.
- `assignments` finds where a variable is set. It errs towards too few, since a false match can refuse a good job.
"""
