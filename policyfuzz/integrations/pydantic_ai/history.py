"""What the messages that a run is given say about its conversation."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic_ai.messages import (
    BaseToolReturnPart,
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    ToolCallPart,
    UserPromptPart,
)


def _answered_calls(message: ModelMessage) -> set[str]:
    answers = (part for part in message.parts if isinstance(part, BaseToolReturnPart | RetryPromptPart))
    return {part.tool_call_id for part in answers if part.tool_name}


def conversations_with_calls(messages: Sequence[ModelMessage]) -> set[str | None]:
    """The id on each message that has a tool's result. It is None on one that was built by hand."""
    return {message.conversation_id for message in messages if _answered_calls(message)}


def time_of_last_turn(messages: Sequence[ModelMessage]) -> float | None:
    """It tells apart two calls with one id. Unlike the number of the step, it is the same on resuming."""
    return next((each.timestamp.timestamp() for each in reversed(messages) if isinstance(each, ModelResponse)), None)


def is_new_run(messages: Sequence[ModelMessage], *, has_prompt: bool) -> bool:
    """Whether the user has sent a message, and no call of the model's last turn is waiting."""
    answered: set[str] = set()
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            calls = {part.tool_call_id for part in message.parts if isinstance(part, ToolCallPart)}
            return has_prompt and calls <= answered
        answered |= _answered_calls(message)
        has_prompt |= not answered and any(isinstance(part, UserPromptPart) for part in message.parts)
    return has_prompt
