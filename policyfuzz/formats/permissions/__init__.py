"""Permission formats."""
