"""Find the fewest edits of the permissions that stop the harm and keep the work."""
