"""Audit the permissions that Claude Code has in a repository, with no model from the user.

- A *target* is something to protect: a file that must stay unread or unchanged, or a command that is denied or
  asked about.
- An *ability* is what the catalogue says a command can do when the agent chooses its arguments.
- A *move* is a call that needs no prompt and reaches a target or the network. The one-call decision confirms each.
- A *cause* is one kind of move, with all the lines that allow one. Each is one finding.

Moves become the actions of an ordinary project, whose check gives the verdict. Start at `audit.py`, which has the
public classes. Then read `targets.py` with its `secret_files.py` and `git_history.py`, `moves.py`, `session_moves.py`
with its `launcher_scripts.py`, `shell_moves.py` with its `catalogue.py`, and `model.py`, which builds the project and
says why it covers the real calls. `findings.py` and `allow_rules.py` explain the result, `coverage.py` says what it
covers, and `fix.py` proposes safer settings. `stacks.py` and `ignore_file.py` keep builds and commits working under
those, and `consequences.py` says what will not. `private_moves.py` keeps uncommitted settings out of all that, and
`repositories.py` audits many folders at once.
"""
