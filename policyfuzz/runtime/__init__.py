"""Real calls against a project."""
