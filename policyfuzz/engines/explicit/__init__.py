"""List the states breadth first, a whole frontier per NumPy operation.

The *layout* packs a state into machine words. The *frontier* is the newest level, and a *kernel* applies one move to a
batch of its states. The first level that meets a target gives a shortest path, and a level with no new state proves
the targets that are left.

Start at `search.py`.
"""

from policyfuzz.engines.explicit.search import search

__all__ = ["search"]
