"""Leaves that every layer may use."""
