"""Claude Code's permissions. `settings` decides one call, and `audit` finds and closes the gaps."""
