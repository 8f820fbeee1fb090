"""A scripted model for Pydantic AI. Import it after `pytest.importorskip("pydantic_ai")`."""

import json
import os

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"


def scripted(*turns):
    """Each turn is a call, as (tool, arguments) or (tool, arguments, id), or a list of calls. Then it says "done"."""
    waiting = [turn if isinstance(turn, list) else [turn] for turn in turns]

    def next_calls():
        return [ToolCallPart(*call) for call in waiting.pop(0)] if waiting else []

    def reply(messages, info):
        return ModelResponse(next_calls() or [TextPart("done")])

    async def stream(messages, info):
        deltas = [DeltaToolCall(c.tool_name, json.dumps(c.args), tool_call_id=c.tool_call_id) for c in next_calls()]
        yield dict(enumerate(deltas)) or "done"

    return FunctionModel(reply, stream_function=stream)


def told(result):
    """What the model was given for each call of this run."""
    return [part.content for message in result.new_messages() for part in message.parts if type(part) is ToolReturnPart]
