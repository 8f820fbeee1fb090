"""Pydantic AI: `Agent(model, tools=..., capabilities=[GuardCapability(guards)])` attaches a guard.

`capability.py` has the framework's hooks, and `toolsets.py` puts a checkpoint before each tool. `runs.py` finds a run's
conversation and calls the guard, with `approvals.py` for its pauses. `unguarded_runs.py` stops a run that lacks it.
`sketches.py` sketches an agent for `import_agent`. `parts.py` has what both sides need to know of the framework.
"""

try:
    import pydantic_ai  # noqa: F401
except ImportError as error:
    raise ImportError("this needs Pydantic AI: pip install 'policyfuzz[pydantic-ai]'") from error

from policyfuzz.integrations.pydantic_ai.capability import GuardCapability

__all__ = ["GuardCapability"]
