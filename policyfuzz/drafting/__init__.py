"""Draft a project from tool definitions. Everything in a draft is a guess until the user confirms it.

Start at `tool_import.py`. `guesses.py` says what a tool does, from the catalogue, from `harmless_tools.py` or from
`clues.py`, which draws on `tool_verbs.py`, `code_runners.py` and `word_lists.py`. `model_entries.py` turns guesses into
actions and rules, `files.py` into commented text, and `draft.py` holds the result. `record.py` remembers what each
action came from. `corrections.py` changes a guess, `editor/` has the widgets for that, and `agents/` drafts from a live
agent.

A draft never changes, so there can be several at once: in variables, in the editor and in the folder. `merge.py` joins
two of them by a three-way merge, and `workspace.py` does that whenever one is saved.
"""
