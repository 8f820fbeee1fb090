"""Warn of a pattern such as `github.*` that names an imported server and misses its tools.

`import` writes the server before a tool's name only where two names clash. An action says its `server`; one from an
earlier draft shows it by the stores that it uses or, where it uses none of that server's, by its description.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache

from policyfuzz.documents.source import Problems
from policyfuzz.documents.writer import pair
from policyfuzz.language.resolve.resolver import Site
from policyfuzz.language.spec import Action, Model

FROM_SERVER = "From the server "
_OWN_STORE = re.compile(r"(.+)_(?:public|private|\{(?:visibility(?:_\d+)?|audience)\})")
_SERVER_PATTERN = re.compile(r"(?:mcp__)?(.+?)(\.|__)?\*")
_WHY = "only a name that clashes with another starts with its server's"
_SHOWN = 3


def store_stem(server: str) -> str:
    """How the names of a server's stores begin."""
    return re.sub(r"[^\w-]+", "_", server)


def _stems(action: Action) -> Iterator[str]:
    if action.server:
        yield store_stem(action.server)
        return
    if action.description.startswith(FROM_SERVER):
        yield action.description.removeprefix(FROM_SERVER).partition(": ")[0]
    for store in action.reads + action.writes:
        if found := _OWN_STORE.fullmatch(store.fill({name: f"{{{name}}}" for name in store.fields})):
            yield found[1]


def server_of_action(action: Action) -> str:
    """Empty where the model does not show it."""
    return next(_stems(action), "")


@lru_cache(maxsize=4096)  # asked for each of many routes
def server_of_store(store: str) -> str:
    found = _OWN_STORE.fullmatch(store)
    return found[1] if found else ""


class Servers:
    def __init__(self, model: Model, problems: Problems) -> None:
        self.model, self.problems = model, problems

    @cached_property
    def _tools(self) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = {}
        for action in self.model.actions.values():
            for stem in _stems(action):
                found.setdefault(stem, {})[action.tool] = None
        return found

    def _named_by(self, pattern: str) -> Collection[str]:
        """The tools of the server that a pattern names, if it names one."""
        named = _SERVER_PATTERN.fullmatch(pattern)
        return self._tools.get(store_stem(named[1]), ()) if named else ()

    def hint_for(self, pattern: str) -> str:
        """Empty unless the pattern names a server."""
        tools = self._named_by(pattern)
        if not tools:
            return ""
        servers = {action.server for tool in tools for action in self.model.tools[tool]}
        if len(servers) == 1 and (server := servers.pop()):
            return f"{_WHY}; for all its tools, write {pair('server', server)} in place of 'tool'"
        return f"{_WHY}; list the tools by name, or give their actions a 'server' and write that here"

    def warn_of_misses(self, site: Site, patterns: Iterable[str], matched: Collection[str]) -> None:
        """`matched` holds the tools that the patterns of one entry match between them."""
        for pattern in patterns if matched else ():
            own = self._named_by(pattern)
            missed = [name for name in own if name not in matched]
            # Without the dot, the pattern may be meant for names that merely begin like the server's.
            if missed and (pattern.endswith(".*") or 2 * len(missed) > len(own)):
                message = (
                    f"{pattern!r} in {site.owner} matches only {len(own) - len(missed)} of the {len(own)} tools "
                    f"known to be from that server; it misses {', '.join(map(repr, missed[:_SHOWN]))}"
                )
                if len(missed) > _SHOWN:
                    message += f" and {len(missed) - _SHOWN} more"
                self.problems.warn(site.place, message, self.hint_for(pattern), name=pattern)
