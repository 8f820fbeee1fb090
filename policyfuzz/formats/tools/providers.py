"""The providers, the format that each speaks, and the names and schemas that it accepts.

A tool that breaks a provider's rules can still be modelled, although that provider or client would refuse it.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.formats.tools.credentials import is_secret_name
from policyfuzz.formats.tools.definitions import Tool
from policyfuzz.formats.tools.schemas import is_number, types_of, walk

FORMATS = {
    "mcp": "mcp",
    "openai": "openai",
    "openai-responses": "openai-responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
    "ollama": "ollama",
    "vllm": "openai",
    "litellm": "openai",
    "groq": "openai",
}
_NAMES = {
    "openai": r"[\w-]{1,64}",
    "openai-responses": r"[\w-]{1,64}",
    "anthropic": r"[\w-]{1,128}",
    "gemini": r"[A-Za-z_][\w.:-]{0,127}",
}

_HEADER_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_NOT_IN_OPENAI = ("allOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas")
_NUMERIC_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_NOT_IN_ANTHROPIC = ("oneOf", "not", "minLength", "maxLength", *_NUMERIC_BOUNDS)


def format_of(provider: str) -> str:
    name = str(provider).lower()
    if name not in FORMATS:
        raise UsageError(f"unknown provider {provider!r}; {suggest(name, FORMATS)}")
    return FORMATS[name]


def wire_name(tool: Tool, format: str) -> str:
    """The tool's name in this format. One that would be refused is respelled, with a digest to keep it distinct."""
    name = f"{tool.namespace}__{tool.name}" if tool.namespace and format != "openai-responses" else tool.name
    if format not in _NAMES or re.fullmatch(_NAMES[format], name, re.ASCII):
        return name
    stem = re.sub(r"[^\w-]|^(?=[\d-])", "_", name, flags=re.ASCII)
    return f"{stem[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _pointer(path: tuple[str, ...]) -> str:
    return "/".join(("#", *path))


def strict_problems(schema: Mapping[str, Any], provider: str) -> list[str]:
    """Why the provider would refuse this schema with `strict: true`."""
    problems = list(_anthropic_strict(schema) if provider == "anthropic" else _openai_strict(schema))
    for path, node in walk(schema):
        if ("object" in types_of(node) or "properties" in node) and node.get("additionalProperties") is not False:
            problems.append(f"{_pointer(path)} needs additionalProperties: false")
        banned = _NOT_IN_ANTHROPIC if provider == "anthropic" else _NOT_IN_OPENAI
        problems += [f"{_pointer(path)} may not use {key}" for key in banned if key in node]
    return problems


def _openai_strict(schema: Mapping[str, Any]) -> Iterator[str]:
    if "anyOf" in schema:
        yield "the root may not use anyOf"
    nodes = list(walk(schema))
    for path, node in nodes:
        required = set(node.get("required", ()))
        if optional := [name for name in node.get("properties", ()) if name not in required]:
            yield f"{_pointer(path)} must list {', '.join(optional)} as required"
    names = [name for _, node in nodes for name in node.get("properties", ())]
    values = [value for _, node in nodes for value in node.get("enum", ())]
    for what, size, limit in (
        ("properties", len(names), 5000),
        ("enum values", len(values), 1000),
        ("levels", max(path.count("properties") for path, _ in nodes), 10),
        ("characters of names and values", sum(len(str(each)) for each in names + values), 120_000),
    ):
        if size > limit:
            yield f"it has more than {limit:,} {what}"


def _anthropic_strict(schema: Mapping[str, Any]) -> Iterator[str]:
    references = {}
    for path, node in walk(schema):
        if node.get("minItems", 0) > 1:
            yield f"{_pointer(path)} may not have minItems above 1"
        if "$ref" in node:
            references[_pointer(path) + "/"] = node["$ref"] + "/"
    # Peel off references whose target holds no other; what remains leads into a cycle.
    while True:
        parents = {path[: found.end()] for path in references for found in re.finditer("/", path)}
        remaining = {path: target for path, target in references.items() if target in parents}
        if len(remaining) == len(references):
            break
        references = remaining
    if references:
        yield "it may not be recursive"


def header_problems(schema: Mapping[str, Any]) -> Iterator[str]:
    """Faults in the use of `x-mcp-header`."""
    seen = set()
    for path, node in walk(schema):
        if "x-mcp-header" not in node:
            continue
        header, at = node["x-mcp-header"], f"x-mcp-header at {_pointer(path)}"
        faults = []
        if not isinstance(header, str) or not _HEADER_TOKEN.fullmatch(header):
            faults.append("is not a valid header name")
        elif header.lower() in seen:
            faults.append("repeats another header's name")
        seen.add(str(header).lower())
        if not path or any(key != "properties" for key in path[::2]):
            faults.append("is not reached through properties alone")
        if set(types_of(node)) - {"null"} not in ({"string"}, {"integer"}, {"boolean"}):
            faults.append("is not on a string, an integer or a boolean")
        elif any(is_number(node.get(key)) and abs(node[key]) >= 2**53 for key in ("minimum", "maximum")):
            faults.append("allows integers beyond 2^53 - 1")
        if faults:
            yield f"{at} {' and '.join(faults)}, so an HTTP client drops the tool; over stdio it stays callable"
        if path and is_secret_name(path[-1]):
            yield f"{at} puts a credential where intermediaries can see it"
