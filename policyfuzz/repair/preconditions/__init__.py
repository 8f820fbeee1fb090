"""Read off a rule the condition under which a call would break it, as text that a permission can hold.

A condition has one of three *fits*. An *exact* one is true of just the calls that break the rule. A rule about history
has none, because a permission sees only the present state. It gets a *guessed* condition, from what earlier calls leave
in the state, and a *wide* one, which is true of every call that could be the breaking one. So does a rule about
states that a call can break by failing, or in a conversation other than its own.

No proof rests on this package. Every edit made from a condition is checked afterwards, and its cost is searched for, so
a wrong condition can only give a worse fix or none.

Start at `rules.py`. `weakest.py` computes weakest preconditions, `constructors.py` builds the expressions,
`simplifier.py` shortens them and `printer.py` gives their text.
"""
