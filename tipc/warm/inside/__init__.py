"""Holds the code of the warm process, which imports the `preload` modules once and then forks the jobs.

It runs on the job's interpreter, which may be Python 3.7 and may not have tipc installed. Whatever these files import
ends up in every job's `sys.modules`, so they import little. From the rest of tipc, they import only
`processes/supervisor.py`.
"""
