"""Parametric verification: check a project that has very many values, or any number, through systems with a few.

- A *pool* is a set of values that are symmetric, so that the project treats them alike: those of an open type, or
  listed ones that nothing singles out (`symmetry.py`).
- A *finite instance* has only some values of each pool (`instances.py`). It is an under-approximation: its paths are
  real, so it gives witnesses but no proofs.
- An *abstraction* is an over-approximation (`abstraction.py`). It has every real path and more, so it gives proofs, and
  a least length for a witness. It *follows* a few values of each pool exactly. All the other values are the
  *environment*, of whose cells it remembers nothing.
- A *pointer* is a cell that holds a value of a pool, such as `owner[o]`.
- The *demand* of a call is how many values of each pool it can involve (`demand.py`). The abstraction needs that many
  *environment values*, to play the parts that the followed values do not.
- The values *in play* during a call are the followed ones and those environment values. All others are *outside*.
- The *rest* of a sum is the share of the values that are not followed (`sums.py`).

Start at `abstraction.py`, which has the argument for why proofs hold. `checking/parametric.py` decides what to try, and
in which order.
"""
