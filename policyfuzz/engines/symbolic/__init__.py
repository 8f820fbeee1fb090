"""The `symbolic` engine: sets of states as binary decision diagrams, with OxiDD.

A *diagram* is a Boolean function of the bits of a state, and its size depends on their *order* (`space.py`). A
*circuit* is a term as diagrams (`circuits.py`), and a *relation* is a move as one (`relations.py`). The *image* of a
set of states is where a move leads from them, and the *preimage* is from where it leads to them. A *fixpoint* is a set
to which no move adds a state.

Start at `search.py`.
"""

from policyfuzz.engines.symbolic.search import search

__all__ = ["search"]
