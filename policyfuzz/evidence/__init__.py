"""Bundles, replay and comparison."""
