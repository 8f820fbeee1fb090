"""Amounts too wide to list, as integer arithmetic, with Z3."""

from policyfuzz.engines.arithmetic.search import search

__all__ = ["search"]
