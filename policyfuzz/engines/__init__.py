"""Answer "can this system get there?". Engines know nothing of roles, rule kinds or files.

For each target an engine gives an *outcome*: it *found* a path, it has a *proof* that there is none at any depth, or it
*gave up* and says what ran out. *Work* is counted and never timed, so that every run gives the same output. An *effort*
is the work and the limits that one search has. A *level* is the states first reached at one depth.

A path is replayed by the simulator, but nothing checks afterwards that a proof is right or that a path is the shortest.
So each engine's `search.py` says why those two claims are true when it makes them, and an engine in doubt gives up.

Start at `protocol.py`. `registry.py` names the engines, `portfolio.py` lets them take turns, and `fuzz.py` is the
smallest one that searches. The others are `explicit/`, `symbolic/`, `arithmetic/` and `coverability/`. The remaining
modules are analyses and helpers that these share.
"""
