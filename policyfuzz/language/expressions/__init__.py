"""The expressions of a project: their parser, their types and their meaning."""
