"""Read, validate and write projects.

A *document* is the plain data of one file, and a *section* is one of its top-level keys. A *place* is a path into a
document, from which an error gets its line. A *shape* says which keys an entry may have. To *resolve* an entry is to
look up its names and give its expressions their types. The result is a *spec*: the whole project, valid and immutable.
Its *model* is what can happen, its *enforcement* is the permissions, budgets and approver, and its rules and goals are
what must never happen and what must stay possible. A *pattern* picks calls by their action and a condition.

Start at `spec.py`, which is what the other packages see. `building.py` makes one, by way of `reading.py`, `schema.py`
and the `resolve_*.py` files. An expression goes through `syntax.py` and `typecheck.py`, and `expressions.py` gives its
meaning.
"""
