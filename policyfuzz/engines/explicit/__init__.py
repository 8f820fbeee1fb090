"""The `explicit` engine: list the states breadth first, a whole batch per NumPy operation.

The *layout* packs a state into machine words. The *frontier* is the newest level, and a *kernel* applies one move to a
batch of its states.

Start at `search.py`.
"""

from policyfuzz.engines.explicit.search import search

__all__ = ["search"]
