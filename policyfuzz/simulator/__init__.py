"""The plain reference meaning of a project, one call at a time."""
