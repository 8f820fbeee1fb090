"""Tool definitions, calls and results in the formats of MCP and of the model providers."""

from policyfuzz.adapters.formats.lists import read_tools

__all__ = ["read_tools"]
