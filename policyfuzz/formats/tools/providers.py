"""The providers, the format that each speaks, and the names that it accepts."""

from __future__ import annotations

import hashlib
import re

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.formats.tools.definitions import Tool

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
