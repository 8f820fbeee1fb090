"""Make a system of many flags smaller before it is searched, by finding mutexes as planners do.

A *fact* is a variable with a value, and a *mutex* is a pair of facts that never hold together. Flags that are mutually
exclusive can share one variable. A move that needs or leaves facts that hold together on no path to a target can be
dropped. Both keep every path to a target, and so every answer and shortest length.

`pairs.py` finds the mutexes, and `groups.py` rewrites the system. Start at `groups.py`.
"""
