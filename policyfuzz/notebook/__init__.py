"""The interactive widgets for Jupyter: the workbench, and the controls that it shares with the draft editor.

Displays that need no kernel are in `reports`, and the cell magic is in `integrations`.

- The *workbench* lets a user edit the permissions, and checks the project again after each edit.
- A *revision* is what it edits: a project, the entries that are switched off, and the settings. Undo drops the latest.
- A *panel* is one tab of controls. It shows a revision and reports edits.
- The *session* holds the revisions and their results. Its *worker* checks and repairs in a background thread, so that
  the kernel stays free to hear Cancel.

Start with `revision.py`, then `session.py` and `workbench.py`.
"""
