"""Stand in for a project that has very many values, or any number of them, with one that has a few.

- A *pool* is values that the project treats alike: those of an open type, or listed ones that nothing singles out.
- A *small world* has only some values of each pool. Its paths are real, so it gives witnesses but no proofs.
- An *abstraction* has every path of the project and more, so it gives proofs, and a least length for a witness.
  It *follows* a few values of each pool exactly. As all are alike, these can be taken to be the ones that the last
  call involves. Every other value that a call involves is played by a *passer-by*, whose cells hold anything.
- A *pointer* is a cell that holds a value of a pool, such as `owner[o]`.
- A call's *demand* is how many values of each pool it can involve, so how many passers-by it needs.

Start at `abstraction.py`. `checking/parametric.py` decides what to try, and in which order.
"""
