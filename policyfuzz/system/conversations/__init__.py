"""Any number of conversations, from a system that is compiled for one.

Conversations are all alike: each has the same moves and the same start. So a project is compiled and sliced once, from
the point of view of the caller, and `System.scopes` says which variables each conversation has for itself. Only then,
for one slice at a time, does their number come in.

- `conditions.py` compiles what it means for a condition to be true in some conversation.
- `cutoffs.py` recognises the slices for which one conversation decides the question.
- `interleaving.py` writes out a few conversations as one ordinary system, which any engine can search.
- `counters.py` keeps totals over the conversations that are not written out.

`engines/conversations.py` decides which of those systems to search, and what their answers show.
"""
