"""Find edits to the permissions after which no rule can be broken and every goal can still be reached.

An *edit* only takes calls away or puts a person in front of them. A *choice* is a set of edits, and a *fix* is one that
passed its check. Its *cost* is the harmless work that it loses. There are two rankings: `fewest.py` finds the fewest
edits, and `keeping.py` the least cost. Start at `search.py`, which runs them; `trials.py` judges every choice.
"""
