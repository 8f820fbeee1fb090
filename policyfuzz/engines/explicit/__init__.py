"""List the states breadth first, a whole frontier per NumPy operation."""

from policyfuzz.engines.explicit.search import search

__all__ = ["search"]
