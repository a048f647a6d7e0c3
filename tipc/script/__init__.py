"""Turns a bash script into a matrix, by recording what it starts and folding those commands into steps over axes.

`recording/` finds out what the script starts. Its `record` module leads these stages:

1. `trace` runs the script in `sandbox/`, with the bash code in `recorder/` loaded. Small tools such as `sed` really
   run. Any other program is not started, but noted as an event.
2. `pipelines` and `actions` turn the events into actions, which are shell statements that a job can run again.
3. `unknowns` finds where the script uses what a program would have printed or written. `trials` runs the script again
   with other answers at those places, and refuses it if its jobs depend on them.

`folding/` makes the matrix. In `fold`, `fold_sweep` takes any script, and `fold_driver` one whose loops are its axes:

4. `calls` makes a future job of each program. For a sweep, `sweep` groups the calls by program, `file_changes` gives
   each its `mkdir`s and `cp`s, `repeats` finds the repeating patterns, and `factors` chooses their axes.
5. `structure` arranges the calls as steps, and `order` adds what keeps them in the script's order.
6. `commands`, `templates` and `conditions` write each step's `run` and `when`, and `fold` returns the matrix's table.
"""
