"""Claude Code's settings: read them, and decide one call as the client does.

- A *setup* is all that bears on a session in one folder: the settings files, subagents, skills and MCP servers.
- A *rule* here is an entry of `allow`, `ask` or `deny`, such as `Bash(npm test *)`. Its *specifier* is in the brackets.
- A *line* is a place in one of those files, with its text made safe to show.
- A *launcher* is a command that Claude Code starts by itself, outside the sandbox: a hook, a helper or a server.
- A *doubt* is something that could grant a call and is not understood. No audit passes while one stands.

What the client was seen to do overrules its documentation. Where neither tells, a call is taken to be allowed, so that
our ignorance can add a finding but not hide one.

Start with `configuration.py`, which reads a setup from its `files.py` and `extensions.py`, and knows the keys in
`keys.py`. `decision.py` then gives a call one of the `answers.py`, by the `rules.py`: `file_access.py` and `paths.py`
decide a file, and `sandbox.py` says what a command can reach. `commands.py` decides a command, which `shell.py` parses,
by what the client knows of its `programs.py` and by the `obstacles.py` in it.
"""

CLIENT_VERSION = "2.1.358"  # the Claude Code whose observed decisions this matches
DOCUMENTED = "2026-11-18"  # the date of the newest page of documentation that this follows
