"""The arguments that a tool will run with, in the shape of its schema."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import Tool, ToolDefinition
from pydantic_core import core_schema

from policyfuzz.language.spec import Action
from policyfuzz.runtime.guard.arguments import Arguments, defaults_of, plain_arguments, with_defaults
from policyfuzz.runtime.guard.schemas import schema_of


def real_arguments(
    given: Mapping[str, Any], definition: ToolDefinition, tool: Tool[Any] | None, actions: Collection[Action]
) -> Arguments:
    """`tool` is None where the code is out of sight, as on a server."""
    if tool is None:
        return plain_arguments(with_defaults(dict(given), definition.parameters_json_schema), actions)
    function = tool.function_schema
    values = defaults_of(function.function) | dict(given)  # a wrapper may have dropped an argument
    if name := function.single_arg_name:  # a lone model's fields are the tool's arguments
        return plain_arguments(values[name], actions, schema_of(type(values[name])) or _schema(function.function, name))
    if not function.parameter_fields:  # it was made from a JSON Schema, so nothing has validated them
        return plain_arguments(with_defaults(values, definition.parameters_json_schema), actions)
    fields = core_schema.typed_dict_schema(function.parameter_fields)
    return plain_arguments(values, actions, core_schema.definitions_schema(fields, function.definitions))


def _schema(function: Callable[..., Any], parameter: str) -> object:
    """The framework does not keep the core schema of a lone `TypedDict` or dataclass."""
    return TypeAdapter(inspect.signature(function, eval_str=True).parameters[parameter].annotation).core_schema
