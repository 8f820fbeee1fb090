"""From the Python objects that a tool is about to get, to data in the shape of its schema."""

from __future__ import annotations

import dataclasses
import inspect
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel
from pydantic.fields import FieldInfo
from pydantic_ai import Tool, ToolDefinition
from pydantic_core import to_jsonable_python


def real_arguments(given: Mapping[str, Any], definition: ToolDefinition, tool: Tool[Any] | None) -> Any:
    """`tool` is None where the code is out of sight, as on a server."""
    properties = definition.parameters_json_schema.get("properties", {})
    # Nothing fills in the defaults of a tool that was made from a schema, or of one whose wrapper drops an argument.
    defaults = {
        key: each["default"] for key, each in properties.items() if isinstance(each, dict) and "default" in each
    }
    if tool is None:
        return _as_data(defaults | dict(given))
    schema = tool.function_schema
    if schema.single_arg_name is not None:  # a lone model's fields are the tool's arguments
        return _as_data(given[schema.single_arg_name])
    aliases = {name: alias for alias, name in schema.parameter_names.items()}
    values = _defaults_of(schema.function) | dict(given)
    return _as_data(defaults | {aliases.get(name, name): value for name, value in values.items()})


def _defaults_of(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _as_data(value: Any) -> Any:
    """Fields are read, not dumped: a model's serializer may round, mask or leave out what the tool gets."""
    if isinstance(value, Enum):
        return _as_data(value.value)
    if isinstance(value, RootModel):
        return _as_data(value.root)
    if isinstance(value, BaseModel):
        return _as_data(value.model_extra or {}) | _fields(value, type(value).model_fields)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        plain = {each.name: each.default for each in dataclasses.fields(value) if hasattr(value, each.name)}
        return _fields(value, getattr(value, "__pydantic_fields__", plain))
    if isinstance(value, Mapping):
        return {str(_as_data(key)): _as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple | Set | deque):
        return [_as_data(each) for each in value]
    if hasattr(type(value), "get_secret_value"):
        return _as_data(value.get_secret_value())
    if isinstance(value, Decimal | float | Iterator):  # the guard reads numbers exactly; an iterator would be used up
        return value
    return to_jsonable_python(value, serialize_unknown=True, bytes_mode="base64")


def _fields(value: object, fields: Mapping[str, object]) -> dict[str, Any]:
    return {_name_in_schema(name, field): _as_data(getattr(value, name)) for name, field in fields.items()}


def _name_in_schema(name: str, field: object) -> str:
    alias = field.validation_alias if isinstance(field, FieldInfo) else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((each for each in choices if isinstance(each, str)), name)
