"""A tool definition, whichever format it came in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.base.ci_commands import inert_repr
from policyfuzz.base.diagnostics import Diagnostic


@dataclass(frozen=True)
class Parameter:
    """A top-level argument, with references and nullable unions resolved.

    `kind` is a JSON Schema type, or "any". `choices` holds its enum, and the bounds are inclusive.
    `fields` holds the members of an object, a few levels deep.
    """

    name: str
    kind: str
    required: bool
    choices: tuple[str | int, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    description: str = ""
    fields: tuple[Parameter, ...] = ()


@inert_repr
@dataclass(frozen=True)
class Tool:
    """One tool's definition, whichever format it came in.

    The schemas are plain JSON Schema and hold no credentials. `hints` are the MCP hints that were really given.
    `problem` says why the definition cannot be checked: a broken schema, or a vendor's built-in without one.
    """

    name: str
    description: str = ""
    input_schema: Mapping[str, Any] | None = None
    output_schema: Mapping[str, Any] | None = None
    parameters: tuple[Parameter, ...] = ()
    hints: Mapping[str, bool] = field(default_factory=dict)
    namespace: str = ""
    problem: str = ""
    strict: bool = False


@inert_repr
@dataclass(frozen=True)
class ToolList:
    """The tools of one server or request. It is not `complete` if more pages may follow.

    `catalogued_as` names the catalogue's server that a client's configuration shows this one to be. `unread` says why
    a configured server has no tools here.
    """

    server: str
    format: str
    tools: tuple[Tool, ...]
    complete: bool = True
    warnings: tuple[Diagnostic, ...] = ()
    ttl_ms: int = 0
    cache_scope: str = "private"
    catalogued_as: str = ""
    unread: str = ""

    def is_fresh(self, age_ms: float, *, same_authorization: bool = False) -> bool:
        """Whether the list still holds `age_ms` after it was received. A private list holds for its caller alone."""
        return 0 <= age_ms < self.ttl_ms and (same_authorization or self.cache_scope == "public")
