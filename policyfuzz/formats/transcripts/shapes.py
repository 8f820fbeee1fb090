"""Tell what one object of a transcript is. A node is its fields as `members` gives them."""

from __future__ import annotations

from typing import Any

from policyfuzz.formats.tools.calls import ARGUMENT_KEYS
from policyfuzz.formats.tools.sources import members, text_of
from policyfuzz.formats.transcripts import vocabulary as known

Fields = dict[str, Any]


def unwrapped(value: Fields) -> Fields:
    """A message of LangChain's, out of the wrapper that `dumpd` or `messages_to_dict` puts around it."""
    if value.get("type") == "constructor" and isinstance(value.get("kwargs"), dict) and value.get("id"):
        name = str(listed(value["id"])[-1])
        return {"type": name.removesuffix("Message").lower() if name.endswith("Message") else name, **value["kwargs"]}
    if value.keys() == {"type", "data"} and "content" in members(value["data"]) and kind_of(value) in known.ROLES:
        return {"type": value["type"], **value["data"]}
    return value


def with_notes(node: Fields) -> Fields:
    """A record's fields and those of its metadata, where many logs put times, users and links."""
    if "metadata" not in node and "responseMetadata" not in node:
        return node
    return members(node.get("metadata")) | members(node.get("responseMetadata")) | node


def role_of(node: Fields) -> str:
    if "content" in node and "role" not in node and kind_of(node) in known.ROLES:
        return kind_of(node)  # LangChain
    if "parts" in node and node.get("kind") in ("request", "response"):
        return "user" if node["kind"] == "request" else "assistant"  # Pydantic AI
    if known.CALL_TYPE.search(kind_of(node)):
        return ""
    return text_of(node.get("role")).lower()


def is_fragment(node: Fields) -> bool:
    if "state" in node and kind_of(node).startswith("tool-"):
        return False
    return bool(
        known.STREAM_TYPE.search(kind_of(node))
        or text_of(node.get("object")).endswith(".chunk")
        or any(node[key] != [] for key in node.keys() & known.STREAM_KEYS)
        or (node.get("done") is False and "message" in node)
    )


def is_call(node: Fields) -> bool:
    arguments = node.keys() & {*ARGUMENT_KEYS, "parameters"}
    is_named = node.keys() & {"name", "toolName"} and arguments and not isinstance(node.get("input"), list)
    return bool(known.CALL_TYPE.search(kind_of(node)) or "function" in node or is_named)


def has_arguments(tools: object) -> bool:
    nodes = [members(each) | members(members(each).get("function")) for each in listed(tools)]
    return any(node.keys() & {*ARGUMENT_KEYS, "toolArgs", "toolInput"} for node in nodes)


def is_answer(part: object) -> bool:
    node = members(part)
    kind = kind_of(node)
    return bool(known.RESULT_TYPE.search(kind) or kind in known.APPROVAL_TYPES or node.keys() & known.RESULT_KEYS)


def kind_of(node: Fields) -> str:
    return text_of(node.get("type") or node.get("partKind"))


def first_of(node: Fields, *keys: str) -> str:
    """The first of these fields that holds text or a number."""
    for key in keys:
        if key in node and isinstance(node[key], str | int) and node[key] != "":
            return str(node[key])
    return ""


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
