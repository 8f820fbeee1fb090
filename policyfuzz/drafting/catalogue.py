"""The servers whose tools are labelled in `data/catalogue/`, and how one of them is recognised."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from policyfuzz.documents.reader import read_file
from policyfuzz.formats.tools.definitions import Tool, ToolList
from policyfuzz.formats.tools.parameters import words_of

_FOLDER = Path(__file__).parents[1] / "data" / "catalogue"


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

    `packages` holds the npm, PyPI, container and program names under which the server is started, and `urls` the hosts
    or URL prefixes at which it is served.
    """

    name: str
    title: str
    packages: tuple[str, ...]
    urls: tuple[str, ...]
    tools: Mapping[str, CataloguedTool]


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
    return CataloguedServer(
        path.stem, data["title"], tuple(data.get("packages", ())), tuple(data.get("urls", ())), tools
    )


def catalogue_entries(listed: ToolList) -> Mapping[str, CataloguedTool]:
    """The catalogue's entries for this server, or none.

    A server is recognised by its tools. One shared name, such as `query`, proves little without the server's name.
    """
    names = {tool.name for tool in listed.tools}
    best: Mapping[str, CataloguedTool] = {}
    for server in catalogued_servers().values():
        shared = len(names & server.tools.keys())
        named = set(words_of(server.name)) <= set(words_of(listed.server))
        if (named or names == server.tools.keys() or (shared >= 3 and 2 * shared >= len(names))) and shared > len(
            names & best.keys()
        ):
            best = server.tools
    return best


def catalogued_tools(server: str, some_tools: Iterable[str]) -> list[str]:
    """All the tools of a server that the catalogue knows by its name, or by these of its tools."""
    listed = ToolList(server, "", tuple(map(Tool, some_tools)))
    by_name = (each.tools for name, each in catalogued_servers().items() if words_of(name) == words_of(server))
    return list(catalogue_entries(listed) or next(by_name, {}))
