"""Pydantic AI: `Agent(model, tools=..., capabilities=[GuardCapability(project)])` attaches a guard.

`capability.py` has the framework's hooks, `runs.py` the decisions of one run, and `toolsets.py` puts them before
each tool. `sketches.py` sketches an agent for `import_agent`. `parts.py` has what both need to know of the framework.
"""

try:
    import pydantic_ai  # noqa: F401
except ImportError as error:
    raise ImportError("this needs Pydantic AI: pip install 'policyfuzz[pydantic-ai]'") from error

from policyfuzz.integrations.pydantic_ai.capability import GuardCapability

__all__ = ["GuardCapability"]
