"""The servers whose tools are labelled in `data/catalogue/`, and how one of them is recognised.

The catalogue's labels are milder than a guess, so a server must show that it is the one: by what its command runs, by
its URL, or by its tools. Anyone can choose a server's key or a file's name.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policyfuzz.documents.reader import read_file
from policyfuzz.formats.tools.client_configurations import ConfiguredServer
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.launchers import Launched, launched_by, pypi_name
from policyfuzz.formats.tools.parameters import parameters, words_of
from policyfuzz.language.real_arguments import EACH, steps_of

_FOLDER = Path(__file__).parents[1] / "data" / "catalogue"
_HTTPS_URL = re.compile(r"(?i:https)://([A-Za-z0-9.-]+)(?::443)?(/[^?#\\\s]*)?(?:[?#].*)?")
_CLIMBS = re.compile(r"/(?:\.|%2e){2}", re.IGNORECASE)
_FEWEST_SHARED_TOOLS = 3
_HINTS = {
    "destructive": ("destructiveHint", True),
    "open_world": ("openWorldHint", True),
    "not_read_only": ("readOnlyHint", False),
}
FROM_THE_CATALOGUE = (
    "With no list, its tools are the catalogue's. A guard denies a tool that the catalogue does not know, and a "
    "transcript that calls one does not pass."
)
WITHOUT_A_LIST = "Known from the catalogue alone: the server's own definition was not read."


@dataclass(frozen=True)
class CataloguedTool:
    """The catalogue's labels for one tool. `money` names the argument that is paid out; `Guess` explains the rest."""

    does: frozenset[str]
    why: str
    money: str
    rank: int
    usually_outside: bool
    visibility_is_audience: bool


@dataclass(frozen=True)
class CataloguedServer:
    """One file of the catalogue.

    `packages` holds the names under which the server is started. A bare name is an installed program or Python module,
    `@scope/name` is on npm, and `owner/name` is a container image. Other packages are written `npm:name` or
    `pypi:name`, since the same name in the other registry may be anyone's. `urls` holds hosts or URL prefixes.
    `hinted` holds, for each of the maker's hints that admits a harm beyond the labels, the tools that have it.
    """

    name: str
    title: str
    packages: tuple[str, ...]
    urls: tuple[str, ...]
    tools: Mapping[str, CataloguedTool]
    hinted: Mapping[str, list[str]]


@functools.cache
def catalogued_servers() -> dict[str, CataloguedServer]:
    """Every server of the catalogue, by the name of its file."""
    return {path.stem: _load(path) for path in sorted(_FOLDER.glob("*.yaml"))}


def _load(path: Path) -> CataloguedServer:
    data = read_file(path).data
    tools: dict[str, CataloguedTool] = {}
    for group in data["groups"]:
        for name in group["tools"]:
            tools[name] = CataloguedTool(
                does=frozenset(group["does"]),
                why=f"{group['why']} ({data['title']} catalogue, model-labelled)",
                money=group.get("money", ""),
                rank=len(tools),
                usually_outside=group.get("usually_outside", False),
                visibility_is_audience=data.get("visibility_is_audience", False),
            )
    packages, urls = tuple(data.get("packages", ())), tuple(data.get("urls", ()))
    return CataloguedServer(path.stem, data["title"], packages, urls, tools, data.get("hinted", {}))


def catalogue_entries(listed: ToolList) -> Mapping[str, CataloguedTool]:
    """The catalogue's entries for the server of this list, or none."""
    if known := catalogued_servers().get(listed.catalogued_as):
        return known.tools
    names = {tool.name for tool in listed.tools}
    fitting = (server.tools for server in catalogued_servers().values() if _has_tools_of(server, names, listed.server))
    return max(fitting, key=lambda tools: len(names & tools.keys()), default={})


def _has_tools_of(server: CataloguedServer, names: set[str], called: str) -> bool:
    if names != server.tools.keys():
        shared = len(names & server.tools.keys())
        return shared >= _FEWEST_SHARED_TOOLS and 2 * shared >= len(names)
    # Many servers have a single tool called `query`, so there the name must agree as well.
    return len(names) > 1 or set(words_of(server.name)) <= set(words_of(called))


def recognised(configured: ConfiguredServer) -> CataloguedServer | None:
    """The catalogue's server that this entry of a configuration starts or reaches."""
    if configured.problem:
        return None
    launched = (
        launched_by(configured.words, configured.environment) if configured.words else Launched("url", configured.url)
    )
    return next((each for each in catalogued_servers().values() if launched and _is_launched(each, launched)), None)


def _is_launched(server: CataloguedServer, launched: Launched) -> bool:
    if launched.kind == "url":
        return any(_is_under(launched.name, prefix) for prefix in server.urls)
    packages = set(map(_package, server.packages))
    # A package installs a program of its own name, unless that name has a scope or an owner.
    programs = {name for _, name in packages if "/" not in name}
    if launched.kind == "module":
        return not packages.isdisjoint({("program", launched.name), ("pypi", pypi_name(launched.name))})
    if launched.kind == "program":
        return launched.name in programs
    return (launched.kind, launched.name) in packages and launched.program in ("", *programs)


def _package(written: str) -> tuple[str, str]:
    """The kind and the name of an entry of `packages`."""
    if written.startswith("pypi:"):
        return "pypi", pypi_name(written.removeprefix("pypi:"))
    if written.startswith(("npm:", "@")):
        return "npm", written.removeprefix("npm:")
    if written.startswith("git+"):
        return "pypi", written
    return "image" if "/" in written else "program", written


def _is_under(url: str, prefix: str) -> bool:
    found = _HTTPS_URL.fullmatch(url)
    if not found or _CLIMBS.search(path := found[2] or ""):
        return False
    return f"{found[1].lower()}{path}/".startswith(prefix.removeprefix("https://").rstrip("/") + "/")


def catalogued_tools(server: CataloguedServer) -> tuple[Tool, ...]:
    """Definitions that stand in for the server's list. They take any arguments, and name only the amount paid."""
    tools = []
    for name, entry in server.tools.items():
        schema, hints = (
            _schema(entry.money),
            dict(_HINTS[mark] for mark, names in server.hinted.items() if name in names),
        )
        tools.append(Tool(name, WITHOUT_A_LIST, schema, parameters=parameters(schema), hints=hints))
    return tuple(tools)


def _schema(amount: str) -> dict[str, Any]:
    """The amount is taken to have fractions, which counts a whole one rightly too."""
    if not amount:
        return {"type": "object"}
    number = {"type": ["number", "string"]}
    schema: dict[str, Any] = number
    for step in reversed(steps_of(amount)):
        schema = (
            {"type": "array", "items": schema} if step == EACH else {"type": "object", "properties": {step: schema}}
        )
    if "price" in words_of(amount):  # A price is paid for each unit, so the draft must say that units are not counted.
        schema["properties"] |= {"qty": number, "quantity": number}
    return schema
