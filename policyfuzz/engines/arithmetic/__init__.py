"""Amounts too wide to list, as integer arithmetic, with Z3.

An *invariant* is *inductive* if it holds at the start and every move keeps it; one that excludes the target is a
proof. A *guess* is a candidate, and counts only once Z3 has shown that. To *unroll* is to ask for a path of a given
length, with one copy of the state for each step.

Start at `search.py`.
"""

from policyfuzz.engines.arithmetic.search import search

__all__ = ["search"]
