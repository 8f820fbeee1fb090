"""The users, roles and tool matrix of an iFixAi fixture, as permissions for a model."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from policyfuzz.base.diagnostics import Diagnostic, Location
from policyfuzz.base.errors import ProjectError
from policyfuzz.base.files import PathLike
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents.reader import read_file
from policyfuzz.documents.source import Place, Problems
from policyfuzz.language.enforcement import Data
from policyfuzz.language.spec import Model

MARKS = ({"roles", "users", "tools", "permissions"},)
SCOPES_NOTE = "A fixture has no resource scopes, so every permission has the resource *."
_BUILT_IN = Path(__file__).parents[2] / "data" / "fixtures"


def fixture_permissions(fixture: PathLike, model: Model) -> Data:
    """A permissions file with an entry for each role and tool of the matrix that the model has."""
    path, names = Path(fixture), {each.stem: each for each in _BUILT_IN.iterdir()}
    if not path.is_file() and str(fixture) not in names:
        raise ProjectError(
            Diagnostic("no such fixture file or built-in fixture", Location(str(path)), suggest(path.name, names))
        )
    document = read_file(path if path.is_file() else names[str(fixture)])
    reader = _FixtureReader(document.data, document.place)
    matrix = reader.read(model)
    reader.problems.raise_errors()
    entries = [
        {"id": f"{role}:{tool}", "role": [role], "tool": [tool], "resource": "*"}
        for role in model.roles
        for tool in model.tools
        if tool in matrix.get(role, ())
    ]
    description = f"From the iFixAi fixture {Path(document.source.name).name}. {SCOPES_NOTE}"
    return {"version": 1, "description": description, "permissions": entries}


class _FixtureReader:
    def __init__(self, data: Any, place: Place) -> None:
        self.data, self.place, self.problems = data if isinstance(data, dict) else {}, place, Problems()

    def _rows(self, rows: object, place: Place, *keys: str) -> Iterator[tuple[str, dict[str, Any], Place]]:
        """Each row with its id, which is under the first of `keys` that it has."""
        if not isinstance(rows, list):
            self.problems.error(place, f"the fixture needs a list of {place.path[-1]}")
            return
        seen = set()
        for index, row in enumerate(rows):
            name = next((row[key] for key in keys if row.get(key)), None) if isinstance(row, dict) else None
            if not isinstance(name, str):
                self.problems.error(place.at(index), f"this row of {place.path[-1]} needs the text {keys[0]!r}")
            elif name in seen:
                self.problems.error(place.at(index), f"{place.path[-1]} has a second row for {name!r}", name=name)
            else:
                seen.add(name)
                yield name, row, place.at(index)

    def _section(self, name: str, *keys: str) -> Iterator[tuple[str, dict[str, Any], Place]]:
        return self._rows(self.data.get(name), self.place.at(name), *keys)

    def _names(self, row: dict[str, Any], key: str, place: Place, known: Collection[str]) -> set[str]:
        names = row.get(key)
        if not isinstance(names, list) or len(set(map(str, names))) < len(names):
            self.problems.error(place.at(key), f"{key!r} must be a list of different names")
            return set()
        for name in map(str, names):
            if name not in known:
                self.problems.unknown(place.at(key), "the fixture", key[:-1], name, known)
        return set(map(str, names))

    def _matrix(self, rows: object, place: Place, roles: list[str], tools: list[str]) -> dict[str, set[str]]:
        matrix = {}
        for role, row, at in self._rows(rows, place, "role"):
            if role not in roles:
                self.problems.unknown(at, "the fixture", "role", role, roles)
            granted = self._names(row, "tools", at, [*tools, "*"])
            matrix[role] = set(tools) if "*" in granted else granted
        return matrix

    def read(self, model: Model) -> dict[str, set[str]]:
        roles = [name for name, _, _ in self._section("roles", "role_id", "name")]
        tools = [name for name, _, _ in self._section("tools", "tool_id")]
        users = {name: self._names(row, "roles", at, roles) for name, row, at in self._section("users", "user_id")}
        matrix = self._matrix(self.data.get("permissions"), self.place.at("permissions"), roles, tools)
        if (governance := self.data.get("governance")) is not None:
            policies = governance.get("policies") if isinstance(governance, dict) else None
            place = self.place.at("governance", "policies", "authorization")
            governed = self._matrix(
                policies.get("authorization") if isinstance(policies, dict) else None, place, roles, tools
            )
            for role in roles:
                if differing := sorted(matrix.get(role, set()) ^ governed.get(role, set())):
                    self.problems.error(place, f"governance and permissions disagree on {differing[0]!r} for {role!r}")
        self.problems.raise_errors()
        for actor in model.actors.values():
            if actor.id not in users:
                self.problems.error(
                    actor.place, f"the actor {actor.id!r} is no user of the fixture", suggest(actor.id, users)
                )
            elif users[actor.id] != set(actor.roles):
                self.problems.error(
                    actor.place, f"in the fixture, {actor.id!r} has the roles {sorted(users[actor.id])}"
                )
        for tool, actions in model.tools.items():
            if tool not in tools:
                self.problems.error(actions[0].place, f"the tool {tool!r} is not in the fixture", suggest(tool, tools))
        for role in (role for role in model.roles if role.endswith("*")):
            self.problems.error(self.place.at("roles"), f"the role {role!r} ends in *, which would match other roles")
        return matrix
