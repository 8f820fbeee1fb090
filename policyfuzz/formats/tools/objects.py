"""Tools that are given as Python objects. Only their signatures are read; none is called."""

from __future__ import annotations

import inspect
from typing import Any

from pydantic import TypeAdapter

from policyfuzz.base.errors import UsageError


def definition_of(value: Any) -> dict[str, Any] | None:
    """The definition of a LangChain tool, or of a function or class that an SDK takes as a tool. Otherwise None."""
    is_langchain_tool = hasattr(type(value), "tool_call_schema")
    if is_langchain_tool:
        definition = {"name": value.name, "description": value.description}
    elif callable(value) and hasattr(value, "__name__"):
        definition = {"name": value.__name__, "description": inspect.cleandoc(value.__doc__ or "")}
    elif type(value).__name__ in ("Agent", "CompiledStateGraph", "FunctionTool"):
        raise UsageError(f"a framework's {type(value).__name__} is read by import_agent")
    else:
        return None
    try:
        schema = _langchain_schema(value) if is_langchain_tool else TypeAdapter(value).json_schema()
    except Exception:  # annotations can raise anything; the tool is then reported as having no schema
        return definition
    return definition | {"parameters": schema}


def _langchain_schema(tool: Any) -> Any:
    """`tool_call_schema` leaves out the arguments that LangChain injects, which the model cannot set."""
    schema = tool.tool_call_schema
    if isinstance(schema, dict):
        return schema
    if tool.args_schema is None and "tool_input" in tool.args:  # `Tool` takes one text, and has no schema of its own
        return {"type": "object", "properties": tool.args}
    return schema.model_json_schema()
