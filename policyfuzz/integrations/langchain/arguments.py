"""The arguments that a tool will run with, as data."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.tools import BaseTool, Tool
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from policyfuzz.integrations.langchain import internals


def real_arguments(node: ToolNode, tool: BaseTool, request: ToolCallRequest) -> dict[str, Any]:
    """Raises what the tool would raise over arguments that do not fit, which is a ValueError."""
    parsed = internals.parsed_arguments(node, tool, request)
    if tool.args_schema is None and isinstance(tool, Tool):  # it takes its one argument under any name
        parsed = {"__arg1": next(iter(parsed.values()))} if len(parsed) == 1 else parsed
    elif not isinstance(tool.args_schema, type):  # nothing has filled in the defaults
        described = {name: each for name, each in tool.args.items() if isinstance(each, Mapping)}
        parsed = {name: each["default"] for name, each in described.items() if "default" in each} | parsed
    return {name: _as_data(value) for name, value in parsed.items()}


def _as_data(value: object) -> object:
    """A Decimal stays a number, where JSON would make it text."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {(name in fields and fields[name].alias) or name: _as_data(each) for name, each in value}
    if isinstance(value, Mapping):
        return {str(_as_data(key)): _as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_data(each) for each in value]
    return value if isinstance(value, Decimal) else to_jsonable_python(value, serialize_unknown=True)
