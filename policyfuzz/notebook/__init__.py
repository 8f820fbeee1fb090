"""Widgets and the cell magic."""
