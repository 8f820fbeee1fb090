"""Tool definitions, calls and results in the formats of MCP and of the model providers."""

from policyfuzz.adapters.formats.lists import read_tools
from policyfuzz.adapters.formats.results import read_tool_result
from policyfuzz.adapters.formats.validation import check_tool_arguments
from policyfuzz.adapters.formats.writing import translate_tools

__all__ = ["check_tool_arguments", "read_tool_result", "read_tools", "translate_tools"]
