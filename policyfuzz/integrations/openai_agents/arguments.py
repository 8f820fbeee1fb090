"""The arguments that a tool will run with. The SDK's hooks show only the text that the model wrote."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from agents import FunctionTool, Handoff, ModelBehaviorError, RunContextWrapper, function_tool
from agents.function_schema import function_schema
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

from policyfuzz.integrations.openai_agents import internals
from policyfuzz.language.spec import Action
from policyfuzz.runtime.guard.arguments import Arguments, plain_arguments, repeatable_arguments, with_defaults


class Validated(NamedTuple):
    """What the guard judges, and for a tool that `function_tool` made, the very objects that its function gets."""

    judged: Arguments
    bound: inspect.BoundArguments | None = None


class Validator:
    """Has the SDK validate one tool's arguments, without running the tool."""

    def __init__(self, tool: FunctionTool, actions: Collection[Action]) -> None:
        self._tool, self._actions = tool, actions
        self._function = internals.function_of(tool)

    async def __call__(self, context: ToolContext[Any], text: str) -> Validated:
        """Raises what the tool would, if they are not valid."""
        if self._function is None:
            return Validated(judged_arguments(self._tool, text, self._actions))
        # An approval must fit the call again after the pause, so a value that differs each time is left out of it.
        first, second = [await self._stand_in.on_invoke_tool(context, text) for _ in range(2)]
        return Validated(repeatable_arguments(map(self._plain, (first, second)).__next__), first)

    async def ahead(self, context: RunContextWrapper[Any], text: str, call_id: str) -> Validated:
        """For a hook that has only the context of the run."""
        of_call = ToolContext(context.context, tool_name=self._tool.name, tool_call_id=call_id, tool_arguments=text)
        return await self(of_call, text)

    @functools.cached_property
    def _stand_in(self) -> FunctionTool:
        """A tool with the same parameters, whose result is its arguments."""
        function: Callable[..., Any] = self._function
        signature = inspect.signature(function)

        @functools.wraps(function, updated=())
        async def stand_in(*args: Any, **kwargs: Any) -> inspect.BoundArguments:
            return signature.bind(*args, **kwargs)

        return function_tool(
            stand_in,
            name_override=self._tool.name,
            use_docstring_info=False,
            strict_mode=False,
            failure_error_function=None,
        )

    @functools.cached_property
    def _model(self) -> Any:
        """It has the parameters' aliases, and no field for the run's context."""
        schema = function_schema(
            self._function, name_override="tool", use_docstring_info=False, strict_json_schema=False
        )
        return schema.params_pydantic_model

    def _plain(self, bound: inspect.BoundArguments) -> Arguments:
        given = {name: value for name, value in bound.arguments.items() if name in self._model.model_fields}
        return plain_arguments(given, self._actions, self._model)


def judged_arguments(part: FunctionTool | Handoff[Any, Any], text: str, actions: Collection[Action]) -> Arguments:
    """For a handoff, an agent as a tool, a server's tool, or a tool that was made by hand."""
    try:
        given = json.loads(internals.as_sent(part, text) or "{}")
        adapter: TypeAdapter[Any] | None = internals.setting_of(part, TypeAdapter)
        if adapter is not None:
            return repeatable_arguments(lambda: _adapted(adapter, json.dumps(given), actions))
        schema = part.input_json_schema if isinstance(part, Handoff) else part.params_json_schema
        return plain_arguments(with_defaults(given, schema), actions)
    except ValueError:
        # The cause may quote the arguments, which the SDK keeps out of its errors.
        name = part.tool_name if isinstance(part, Handoff) else part.name
        raise ModelBehaviorError(f"Invalid JSON input for tool {name}") from None


def _adapted(adapter: TypeAdapter[Any], text: str, actions: Collection[Action]) -> Arguments:
    value = adapter.validate_json(text)
    has_names = isinstance(value, Mapping) or adapter.json_schema().keys() & {"properties", "$ref"}
    return plain_arguments(value, actions, adapter.core_schema) if has_names else Arguments()
