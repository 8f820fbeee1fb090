"""Draft a project from tool definitions. Everything in a draft is a guess until the user confirms it."""
