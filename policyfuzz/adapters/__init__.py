"""Other people's formats, as `language` data."""
