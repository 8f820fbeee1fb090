"""Find edits to the permissions after which no rule can be broken and every goal can still be reached.

An *edit* only takes calls away or puts a person in front of them. A *fix* is a set of edits that passed its check, and
its *cost* is the harmless work that it loses. Start at `search.py`, which runs one repair from beginning to end.

- `edits.py` defines the kinds of edit, and `application.py` writes them into the permissions.
- `candidates.py` reads edits off a witness, and `rule_conditions.py` reads them off a rule.
- `least_loss.py` is the default search. `fewest_edits.py` is the other, and keeps what it learns in `hitting_set.py`.
- `trials.py` checks each set of edits, and `cost.py` searches for the work that a fix loses.
- `options.py` holds what the user asked for, and `outcome.py` what they get back.
"""
