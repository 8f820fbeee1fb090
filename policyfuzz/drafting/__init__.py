"""Draft a project from tool definitions. Everything in a draft is a guess until the user confirms it.

`guessing.py` says what a tool does, `modelling.py` and `texts.py` turn that into files, and `draft.py` holds them.
`corrections.py` changes a guess, `patching.py` writes any change into the user's own text, and `editor/` has widgets.

A draft never changes, so there can be several at once: in variables, in the editor and in the folder. `versions.py`
knows which came from which, `merging.py` joins two of them, and `workspace.py` does that whenever one is saved.
"""
