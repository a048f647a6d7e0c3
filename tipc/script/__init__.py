"""Turns a bash script into a matrix.

First, `recording/` finds out which commands the script would start:

1. `trace` runs the script in a sandbox. Small tools such as `sed` really run. Other programs are only noted.
2. `pipelines` and `actions` turn those notes into shell statements, called actions, that a job can run.
3. `unknowns` finds where the script uses a program's output, which a recording lacks. `trials` reruns the script with
   made-up output, to see what depends on it. `failures` reruns it with failing programs.
4. `live_values` makes the jobs read the program's real output when they run. `inputs` makes the jobs check that the
   script's input files have not changed. If neither is enough, the script is refused.

Then `folding/` turns that flat list of commands into steps and axes:

5. `calls` and `file_changes` group each program with its `mkdir`s and `cp`s, as one future job.
6. `sweep`, `repeats` and `factors` find the repeating patterns, and choose the axes.
7. `structure` and `order` decide the steps, and which job waits for which.
8. `commands`, `templates` and `conditions` write each step's `run` and `when`. `fold` puts the matrix together.
"""
