"""Records what a bash script starts, and folds that into a matrix.

`sandbox` runs the script under `recorder/`, and `trace` reads what that noted. `actions` makes shell statements
of it, `doubts` finds what the recording cannot know, and `recording` joins these. `fold` then makes the matrix.

For a sweep, `sweep` first sorts the `calls` into programs by their `meaning`, and hands out the `chores`. `repeats`
finds the loops in that sequence, and `factors` their axes. `structure` makes steps, and `order` keeps them in place.
"""
