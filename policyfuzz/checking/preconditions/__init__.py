"""Work out conditions on a call, as text that a permission or a rule can hold.

No proof rests on this package. A repair checks every edit that it makes from a condition, and a loophole's rule is held
to its witness, so a wrong condition can only give a worse proposal or none.

`weakest.py` computes weakest preconditions, `constructors.py` builds the expressions, `simplifier.py` shortens them and
`printer.py` gives their text.
"""
