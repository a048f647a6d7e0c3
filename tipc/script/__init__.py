"""Records what a bash script starts, and folds that into a matrix.

`sandbox` runs the script under `recorder/`, and `trace` reads what that noted. `actions` makes shell statements
of it, `doubts` finds what the recording cannot know, and `recording` joins these. `fold` then makes the matrix.
"""
