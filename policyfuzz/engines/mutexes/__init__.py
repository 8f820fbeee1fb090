"""Make a system of many flags smaller before it is searched, as planners do.

A *fact* is a variable with a value, and two facts that never hold together are *exclusive*. Flags that exclude each
other can share one variable. A move that needs or leaves facts that hold together on no path to a target leads nowhere.

Start at `packing.py`.
"""
