"""Read off a rule the condition under which a call would break it, as text that a permission can hold.

An *exact* condition is true of just the calls that break the rule. A rule about history has none, because a permission
sees only the present state. It gets a *guessed* condition, from the traces that earlier calls leave in the state, and
a *wide* one, true of every call that could be the breaking one. Each edit is checked afterwards.

Start at `reading.py`. `building.py` makes expressions, `consequences.py` puts a call's effects into one,
`simplifying.py` shortens it, `traces.py` guesses at history and `printing.py` gives the text.
"""
