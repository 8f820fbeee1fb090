"""Compile a project into guarded updates over finite variables, and slice it for each question."""
