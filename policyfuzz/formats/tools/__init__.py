"""Tool definitions, calls and results in the formats of MCP and of the model providers.

A *provider* is a service, and a *format* is the JSON that it speaks; several providers share one. A *dialect* is a
format's variant of JSON Schema. A tool's *wire name* is its name as a format accepts it. A *grant* is a tool that a
request offers outside its main list.

Start at `definitions.py` for `Tool`, which every format is read into.

- `reader.py` reads definitions from the data that `sources.py` loads, and `writer.py` writes them for one of the
  providers in `providers.py`.
- `client_configurations.py` reads which servers a client is set up with. `launchers.py` tells what such a server's
  command runs, and `server_variables.py` fills in its variables and hides its secrets.
- `calls.py` and `results.py` handle one call and its answer.
- `schemas.py` turns each dialect into plain JSON Schema, `parameters.py` sums a schema up, `amounts.py` finds the money
  in it, and `validation.py` checks a value against it.
- `credentials.py`, `masks.py` and `known_secrets.py` keep secrets out of what is shown.
"""

from policyfuzz.formats.tools.reader import read_tools
from policyfuzz.formats.tools.results import read_tool_result
from policyfuzz.formats.tools.validation import check_tool_arguments
from policyfuzz.formats.tools.writer import translate_tools

__all__ = ["check_tool_arguments", "read_tool_result", "read_tools", "translate_tools"]
