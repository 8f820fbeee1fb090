"""Adapters to programs that policyfuzz runs in or talks to. Nothing below this layer depends on them.

Apart from the command line, only this package may open a socket or start a process.

- The *cell magic*, `%%policyfuzz`, checks a project that is written in a notebook cell.
- An *MCP server* offers tools to an agent over the Model Context Protocol. To *list* it is to ask for their
  definitions, which calls none of them.
- A *framework* runs a user's agent. Its package has `sketches.py`, which sketches an agent for `agents.py` to draft,
  and the hook that attaches a guard. Only these packages import a framework.

Each module stands alone. Start with `ipython.py`, the smallest.
"""
