"""Small tools that every layer may use. Nothing here knows what a project means.

A *diagnostic* (`diagnostics.py`) says where, what and what next; `errors.py` has the exceptions that carry them. A
*code* (`codes.py`) names why a check is undecided, or what a proof rests on. A write is *whole* if a crash leaves the
old content or the new: `files.py` does that for one file and `journal.py` for several.

Start at `errors.py`, which also checks the arguments that users pass. Look in `text.py` and `suggestions.py` before you
write a helper. `caps.py` has the limits on the size of a project.
"""
