"""Loopholes: ways for one actor, by its own unprompted calls, to get what an entry or a budget would stop.

A witness has a *setup* of any calls, a *moment* at which one call is stopped, and then the *way round*. A *lead* is one
thing to search for: a kind of loophole, an entry and a tool. Start at `search.py`.
"""
