"""Make calls through `pf.Guards`, whole or in two halves so that others can overlap with them."""

import policyfuzz as pf
from policyfuzz.runtime.guard.gate import ToolRequest


def run(guards, tool, result=True, chat="chat", **arguments):
    """What the agent is told of a refusal, or the empty text."""
    try:
        guards.wrap(lambda **_: result, tool=tool, conversation=chat)(**arguments)
    except pf.Refused as refusal:
        return str(refusal)
    return ""


def begin(guards, tool, **arguments):
    return guards._gate.begin(ToolRequest("other", tool, arguments)).run()


def end(call, result):
    call.returned(result)
    call.end().run()
