"""A builder takes one kind of result and a `Medium`, and returns a `Report`. It writes no markup and escapes nothing.

`check.py` reports a check, and `changes.py` a repair or a comparison. They take their parts from `witnesses.py`,
`exposure.py`, `inventory.py` and `alerts.py`. `runs.py` reports calls that were replayed or run against real code.
The builder for an audit of Claude Code is with the audit.
"""
