"""Tool definitions, calls and results in the formats of MCP and of the model providers.

A *provider* is a service, and a *format* is the JSON that it speaks; several providers share one. A *dialect* is a
format's variant of JSON Schema. A tool's *wire name* is its name as a format accepts it. A *grant* is a tool that a
request offers outside its main list.

Start at `definitions.py` for `Tool`, which every format is read into. `lists.py` and `entries.py` read, `writing.py`
writes, `calls.py` and `results.py` handle one call, and `providers.py` has the table.
"""

from policyfuzz.formats.tools.lists import read_tools
from policyfuzz.formats.tools.results import read_tool_result
from policyfuzz.formats.tools.validation import check_tool_arguments
from policyfuzz.formats.tools.writer import translate_tools

__all__ = ["check_tool_arguments", "read_tool_result", "read_tools", "translate_tools"]
