"""Attach a guard to an agent of the OpenAI Agents SDK: `agent = guarded(agent, project)`.

`attachment.py` copies the agents, and `tools.py` and `handoffs.py` put the guard on each call, with the values that
`arguments.py` gets from the SDK. `runs.py` knows which conversation a call belongs to, and `runner.py` sees each run
start. `sketches.py` sketches an agent for `import_agent`. What the SDK keeps private is read in `internals.py`.
"""

try:
    import agents  # noqa: F401
except ImportError as error:
    raise ImportError("this needs the OpenAI Agents SDK: pip install 'policyfuzz[openai-agents]'") from error

from policyfuzz.integrations.openai_agents.attachment import guarded, why_asked

__all__ = ["guarded", "why_asked"]
