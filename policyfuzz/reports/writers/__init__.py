"""A writer turns any `Report` into one format.

Every string in a report may come from a user, so each writer escapes all of them for its own format. That includes
whatever a CI system would read as a command (see `base/ci_commands.py`).
"""
