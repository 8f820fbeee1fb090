"""The arguments that a tool will run with. The SDK's hooks show only the text that the model wrote."""

from __future__ import annotations

import dataclasses
import inspect
import json
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from functools import cached_property, reduce
from operator import getitem
from typing import Any

from agents import FunctionTool
from agents.function_schema import function_schema
from pydantic import BaseModel, RootModel, SecretStr, ValidationError
from pydantic_core import to_jsonable_python

from policyfuzz.integrations.openai_agents import internals


class Arguments:
    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool

    @cached_property
    def _model(self) -> type[BaseModel] | None:
        """What `function_tool` validates with."""
        function = getattr(self._tool, "__wrapped__", None)
        if function is None:
            return None
        code = function if inspect.isroutine(function) or inspect.isclass(function) else function.__call__
        schema = function_schema(code, name_override="tool", use_docstring_info=False, strict_json_schema=False)
        return schema.params_pydantic_model

    def real(self, written: str | dict[str, Any]) -> dict[str, Any] | None:
        """None if they are not valid."""
        model, text = self._model, written if isinstance(written, str) else json.dumps(written)
        schema = self._tool.params_json_schema
        try:
            given = json.loads(internals.as_sent(self._tool, text) or "{}")
            if not isinstance(given, dict):
                return None
            return dict(_as_data(_validated(model, given)) if model else _with_defaults(given, schema, schema))
        except Exception:  # a validator may raise anything, and the SDK tells the model of that too
            return None

    def are_changed(self, given: dict[str, Any]) -> bool:
        """Whether validation makes other values of them."""
        return self._model is not None and _text(self.real(given)) != _text(given)


def _with_defaults(value: Any, schema: object, root: dict[str, Any]) -> Any:
    """For a tool of which only the schema is known."""
    if not isinstance(schema, dict):
        return value
    if (reference := schema.get("$ref", "")).startswith("#/"):
        value = _with_defaults(value, reduce(getitem, reference.split("/")[1:], root), root)
    for part in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        value = _with_defaults(value, part, root)
    if isinstance(value, list):
        return [_with_defaults(each, schema.get("items"), root) for each in value]
    if not isinstance(value, dict):
        return value
    known = schema.get("properties", {})
    defaults = {name: each["default"] for name, each in known.items() if isinstance(each, dict) and "default" in each}
    return {name: _with_defaults(each, known.get(name), root) for name, each in (defaults | value).items()}


def _text(arguments: object) -> str:
    return json.dumps(arguments, sort_keys=True, default=repr)


def _validated(model: type[BaseModel], given: dict[str, Any]) -> BaseModel:
    text = json.dumps(given)
    try:
        return model(**given)
    except ValidationError:  # a strict date or tuple is valid only as JSON
        return model.model_validate_json(text)


def _as_data(value: Any) -> Any:
    """Not `model_dump`, since a model's serializers may hide or alter what the tool gets."""
    if isinstance(value, RootModel):
        return _as_data(value.root)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        aliases = {name: each.validation_alias for name, each in fields.items() if type(each.validation_alias) is str}
        own = {aliases.get(name, name): getattr(value, name) for name in fields}
        return _as_data((value.model_extra or {}) | own)
    if dataclasses.is_dataclass(value):
        return {each.name: _as_data(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(_as_data(key)): _as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_data(each) for each in value]
    if isinstance(value, Enum):
        return _as_data(value.value)
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return value if isinstance(value, Decimal | float) else to_jsonable_python(value, fallback=str)
