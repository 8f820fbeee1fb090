"""Answer "can this system get there?". Engines know nothing of roles, rule kinds or files."""
