"""The expressions of a project: their syntax, their types and their meaning.

Start at `tree.py`, which has the typed tree and `evaluate`, the definition of what it means. `parser.py` reads the text
and `typecheck.py` turns it into a tree, using `scope.py` for the names that it may use, `bounds.py` for the range of
each number and `optionals.py` for where a value cannot be none.
"""
