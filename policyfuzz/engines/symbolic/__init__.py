"""Sets of states as binary decision diagrams, with OxiDD.

A *diagram* is a Boolean function of the bits of a state, and its size depends on their *order*. A *circuit* is a term
as diagrams, and a *relation* is a move as one. To *chain* is to apply each move to all that has been reached so far,
which loses the depths but soon comes to the *fixpoint*, where no move adds a state.

Start at `search.py`.
"""

from policyfuzz.engines.symbolic.search import search

__all__ = ["search"]
