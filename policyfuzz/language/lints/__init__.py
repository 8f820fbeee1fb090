"""Notice what is valid in a project but probably not meant. Nothing here changes a verdict.

Each file is one lint. Start at `overruled_entries.py`, for permissions that others override. `server_patterns.py` looks
at patterns that name a server's tools, and `open_types.py` at lists of values that could be open types.
"""
