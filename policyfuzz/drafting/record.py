"""The record of imported tools: what each action of a draft came from."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.base.frozen import FrozenMap
from policyfuzz.documents.reader import read_file
from policyfuzz.drafting.model_entries import GuessedTool, definition_data
from policyfuzz.formats.project_files import RECORD
from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.language.enforcement import Data


@dataclass(frozen=True)
class Origin:
    """Where an action came from, and why it was drafted as it was."""

    server: str
    key: str
    fingerprint: str
    why: str
    definition: Tool
    drafted: Data  # the action as it was drafted, which tells whether the user has edited it
    # For a tool of a live agent: the `actors` that have it, those whose framework `asks` first, their `limits` on its
    # calls, and what was `unread` about it.
    in_agent: Data = field(default_factory=dict)

    @property
    def unread(self) -> str:
        """What could not be read of the tool. It is then confirmed only by name."""
        return self.definition.problem or self.in_agent.get("unread", "")

    @staticmethod
    def of(each: GuessedTool) -> Origin:
        return Origin(each.server, each.key, each.fingerprint, each.guess.why, each.tool, each.action(), each.in_agent)


def record_text(origins: Mapping[str, Origin]) -> str:
    entries = {name: vars(each) | {"definition": definition_data(each.definition)} for name, each in origins.items()}
    for entry in (each for each in entries.values() if not each["in_agent"]):
        del entry["in_agent"]
    return canonical.to_json({"version": 1, "tools": entries})


def read_origins(folder: Path) -> Mapping[str, Origin]:
    record = read_file(folder / RECORD).data
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        if record["version"] == 1:
            return FrozenMap({name: _origin(**entry) for name, entry in record["tools"].items()})
    raise ProjectError(
        Diagnostic("this record of imported tools is damaged or too new", Location(str(folder / RECORD)))
    )


def _parameter(data: dict[str, Any]) -> Parameter:
    nested = tuple(map(_parameter, data.get("fields", ())))
    return replace(Parameter(**data), choices=tuple(data["choices"]), fields=nested)


def _origin(definition: dict[str, Any], **fields: Any) -> Origin:
    parameters = tuple(map(_parameter, definition["parameters"]))
    return Origin(definition=replace(Tool(**definition), parameters=parameters), **fields)
