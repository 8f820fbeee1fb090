"""Paths as users see them: replayed, explained, and chosen to be easy to read."""
