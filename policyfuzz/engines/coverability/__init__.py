"""The `boxes` engine: coverability, for harms of the form "at least this many" among counters and flags.

A *box* bounds some variables and leaves the others free, so one box stands for a vast number of states. The boxes of a
search are an over-approximation: they hold every state that matters, and may hold more. So running out of new boxes is
a proof, but a path counts only once it has been played against the real guards. Only `auto` uses this engine.

Start at `search.py`.
"""

from policyfuzz.engines.coverability.search import search

__all__ = ["search"]
