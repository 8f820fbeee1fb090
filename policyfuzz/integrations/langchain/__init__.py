"""LangChain and LangGraph: `create_agent(model, tools, middleware=[..., GuardMiddleware(project)])`.

`middleware.py` has the hooks, which find the conversation. `tools.py` puts the guard on a tool, `calls.py` takes one
call to it, and `approvals.py` pauses for a person. `sketches.py` sketches an agent. What LangChain does not make public
is looked up in `internals.py`, and only there.
"""

try:
    import langchain.agents  # noqa: F401
except ImportError as error:
    raise ImportError("this needs LangChain: pip install 'policyfuzz[langchain]'") from error

from policyfuzz.integrations.langchain.middleware import GuardMiddleware

__all__ = ["GuardMiddleware"]
