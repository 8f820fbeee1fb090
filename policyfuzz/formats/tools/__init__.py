"""Tool definitions, calls and results in the formats of MCP and of the model providers."""

from policyfuzz.formats.tools.lists import read_tools
from policyfuzz.formats.tools.results import read_tool_result
from policyfuzz.formats.tools.validation import check_tool_arguments
from policyfuzz.formats.tools.writing import translate_tools

__all__ = ["check_tool_arguments", "read_tool_result", "read_tools", "translate_tools"]
