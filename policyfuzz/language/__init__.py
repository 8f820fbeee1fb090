"""Read, validate and write projects."""
