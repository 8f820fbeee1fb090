"""The arguments that a tool will run with."""

from __future__ import annotations

from collections.abc import Collection

from langchain.agents.middleware import ToolCallRequest
from langchain_core.tools import BaseTool, Tool
from langgraph.prebuilt import ToolNode

from policyfuzz.integrations.langchain import internals
from policyfuzz.language.spec import Action
from policyfuzz.runtime.guard.arguments import Arguments, plain_arguments, repeatable_arguments
from policyfuzz.runtime.guard.schemas import with_defaults


def real_arguments(node: ToolNode, tool: BaseTool, request: ToolCallRequest, actions: Collection[Action]) -> Arguments:
    """Raises what the tool would raise over arguments that do not fit, which is a ValueError."""

    def validate() -> Arguments:
        parsed = internals.parsed_arguments(node, tool, request)
        if tool.args_schema is None and isinstance(tool, Tool):  # it takes its one argument under any name
            return plain_arguments({"__arg1": next(iter(parsed.values()))} if len(parsed) == 1 else parsed, actions)
        values = internals.own_defaults(tool) | parsed
        if isinstance(tool.args_schema, dict):  # nothing has filled in its defaults
            return plain_arguments(with_defaults(values, tool.args_schema), actions)
        return plain_arguments(values, actions, tool.args_schema)

    return repeatable_arguments(validate)
