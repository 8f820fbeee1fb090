"""A small shop and recorded conversations with it, one for each fate."""

import json

from support import project

SHOP = {
    "conversations": "any",
    "state": {"vip": {"type": "bool", "unknown": True, "scope": "shared"}},
    "actions": {"look": {}, "refund": {"args": {"amount": "1..1000"}}, "wipe": {}, "upgrade": {}},
    "permissions": [
        {"id": "reads", "tool": "look"},
        {"id": "refunds", "tool": "refund"},
        {"id": "large", "tool": "refund", "when": "amount > 100", "effect": "ask"},
        {"id": "vips", "tool": "upgrade", "when": "vip"},
        {"id": "policy", "breaks": "not-huge", "effect": "deny"},
    ],
    "rules": [{"id": "not-huge", "kind": "forbidden_action", "action": "refund", "when": "amount > 500"}],
}


def shop(**changed):
    return project(**SHOP | changed)


def chat(name, *calls):
    """Each call is a tool's name, that with its arguments, or the amount of a refund."""
    messages = [{"role": "user", "content": "Hello"}]
    for number, call in enumerate(calls):
        call = ("refund", {"amount": call}) if isinstance(call, int) else call
        tool, args = (call, {}) if isinstance(call, str) else call
        made = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [made]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": "ok"})
    return {"conversation_id": name, "messages": messages}


FINE, ASKS = chat("fine", "look", 20), chat("asks", "look", 200)
HUGE, OPEN = chat("huge", "look", 900, "look"), chat("open", "upgrade")
EVERY_FATE = [FINE, ASKS, HUGE, OPEN]


def write_lines(path, chats):
    path.write_text("".join(json.dumps(each) + "\n" for each in chats))
    return path
