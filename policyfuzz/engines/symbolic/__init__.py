"""Sets of states as binary decision diagrams, with OxiDD."""

from policyfuzz.engines.symbolic.search import search

__all__ = ["search"]
