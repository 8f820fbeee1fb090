"""The `arithmetic` engine: amounts too wide to list, as integer arithmetic, with Z3.

An *invariant* is *inductive* if it holds at the start and every move keeps it. One that excludes the target is a proof.
A *candidate* is a guess at an invariant, and counts only once Z3 has shown it to be inductive. To *unroll* is to ask
for a path of a given length, with one copy of the state for each step.

Start at `search.py`.
"""

from policyfuzz.engines.arithmetic.search import search

__all__ = ["search"]
