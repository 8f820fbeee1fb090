"""The arguments that a tool will run with. The SDK's hooks show only the text that the model wrote."""

from __future__ import annotations

import inspect
import json
from collections.abc import Collection
from functools import cached_property
from typing import Any

from agents import FunctionTool
from agents.function_schema import function_schema
from pydantic import BaseModel, ValidationError

from policyfuzz.integrations.openai_agents import internals
from policyfuzz.language.spec import Action
from policyfuzz.runtime.guard.arguments import plain_arguments, repeatable_arguments
from policyfuzz.runtime.guard.schemas import with_defaults


class ToolArguments:
    def __init__(self, tool: FunctionTool, actions: Collection[Action] = ()) -> None:
        self._tool, self._actions = tool, actions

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
        try:
            sent = internals.as_sent(self._tool, text) or "{}"
            if not isinstance(given := json.loads(sent), dict):
                return None
            if model is None:
                return plain_arguments(with_defaults(given, self._tool.params_json_schema), self._actions)
            return repeatable_arguments(lambda: plain_arguments(_validated(model, sent), self._actions))
        except Exception:  # a validator may raise anything, and the SDK tells the model of that too
            return None

    def are_changed(self, given: dict[str, Any]) -> bool:
        """Whether validation makes other values of them."""
        return self._model is not None and _text(self.real(given)) != _text(given)


def _text(arguments: object) -> str:
    return json.dumps(arguments, sort_keys=True, default=repr)


def _validated(model: type[BaseModel], text: str) -> BaseModel:
    try:
        return model(**json.loads(text))
    except ValidationError:  # a strict date or tuple is valid only as JSON
        return model.model_validate_json(text)
