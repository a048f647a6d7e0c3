"""The warm process. It runs on the job's own interpreter, which may be Python 3.7 and need not have tipc.

Whatever these files import is in every job's `sys.modules`, so they import little, and of tipc only the supervisor.
"""
