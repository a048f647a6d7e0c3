"""Runs jobs at other commits: `tipc ab` and `tipc bisect`.

The *checkout* is the user's own folder. The *worktree*, or *tree*, is a temporary folder with another commit's files. A
*side* is one of the two versions being compared, and a *round* runs a job once on each side.
"""
