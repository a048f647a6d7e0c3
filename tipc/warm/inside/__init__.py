"""Holds the warm process's code. It runs on the job's interpreter, which may be Python 3.7 and may lack tipc.

Whatever these files import ends up in every job's `sys.modules`, so they import little. From the rest of tipc they
import only the supervisor.
"""
