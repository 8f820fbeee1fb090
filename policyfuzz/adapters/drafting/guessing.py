"""Guess what a tool does: from the catalogue where it knows the server, otherwise from hints and words."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from policyfuzz.adapters.definitions import Tool, ToolList
from policyfuzz.language.reading import read_file

_CATALOGUE = Path(__file__).parents[2] / "data" / "catalogue"
_EVERYTHING = frozenset({"reads_untrusted", "reads_private", "sends", "destroys"})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LOOKS = _words("get list read search find fetch query describe show view lookup check retrieve download browse")
_DESTROYS = _words(
    "delete remove drop destroy purge wipe erase truncate kill terminate cancel revoke reset overwrite exec execute "
    "run eval shell bash deploy uninstall merge"
)
_SENDS = _words("send post publish share upload forward reply invite notify email mail tweet comment push export")
_ADDRESSES = _words("url uri href link endpoint host webhook recipient recipients to cc bcc")
_OUTSIDERS = _words(
    "web webpage page url http fetch browse browser internet email emails mail inbox message messages issue issues "
    "comment comments ticket tickets review reviews channel feed news attachment"
)
_PAYS = _words("pay payment payout refund transfer send charge buy purchase order withdraw credit wire transaction")
_AMOUNTS = _words("amount price total sum cents value")


@dataclass(frozen=True)
class Guess:
    """`does` is in the catalogue's terms. `money` names the argument that is paid out. `rank` orders the draft."""

    does: frozenset[str]
    why: str
    money: str = ""
    rank: int = 10**6


@functools.cache
def _catalogue() -> dict[str, dict[str, Guess]]:
    servers = {}
    for path in sorted(_CATALOGUE.glob("*.yaml")):
        data = read_file(path).data
        entries = [(name, group) for group in data["groups"] for name in group["tools"]]
        servers[path.stem] = {
            name: Guess(
                frozenset(group["does"]),
                f"{group['why']} ({data['title']} catalogue, model-labelled)",
                group.get("money", ""),
                rank,
            )
            for rank, (name, group) in enumerate(entries)
        }
    return servers


def _split(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _known_server(listed: ToolList) -> Mapping[str, Guess]:
    """A server is known by its tools. One shared name, such as `query`, proves little without the server's name."""
    names, best = {tool.name for tool in listed.tools}, dict[str, Guess]()
    for server, entries in _catalogue().items():
        shared = len(names & entries.keys())
        named = set(_split(server)) <= set(_split(listed.server))
        if (named or names == entries.keys() or (shared >= 3 and 2 * shared >= len(names))) and shared > len(
            names & best.keys()
        ):
            best = entries
    return best


def guesses(listed: ToolList) -> Iterator[tuple[Tool, Guess]]:
    known = _known_server(listed)
    for tool in listed.tools:
        if tool.problem:
            yield tool, Guess(_EVERYTHING, f"{tool.problem}, so it may do anything")
        elif entry := known.get(tool.name):
            has_amount = any(each.name == entry.money for each in tool.parameters)
            yield tool, entry if has_amount else replace(entry, money=_amount(tool) if entry.money else "")
        else:
            yield tool, _from_words(tool)


def _amount(tool: Tool) -> str:
    numbers = (each.name for each in tool.parameters if each.kind in ("integer", "number") and not each.choices)
    return next((name for name in numbers if _AMOUNTS.intersection(_split(name))), "")


def _from_words(tool: Tool) -> Guess:
    """Only the name, the arguments and the hints count. A description is written by the server, and may lie."""
    words, hints = _split(tool.name), tool.hints
    address = next((each.name for each in tool.parameters if _ADDRESSES.intersection(_split(each.name))), "")
    verbs = [word for word in words if word in _LOOKS | _DESTROYS | _SENDS]
    looks = bool(verbs) and verbs[0] in _LOOKS and hints.get("readOnlyHint") is not False
    read_only = (looks or hints.get("readOnlyHint")) and not _DESTROYS.intersection(words[:2])
    closed = hints.get("openWorldHint") is False
    found: dict[str, str] = {}
    if read_only and address:
        found |= dict.fromkeys(["reads_untrusted", "sends"], f"its argument {address} can point outside")
    if read_only and not {"url", "uri"}.intersection(_split(address)):
        found["reads_private"] = "it reads, so it may return private data"
    if read_only and (outsider := next((word for word in words if word in _OUTSIDERS), "")):
        found.setdefault("reads_untrusted", f"'{outsider}' suggests text from outsiders")
    if not closed:
        found.setdefault("reads_untrusted" if read_only else "sends", "nothing says that it stays inside")
    if not read_only:
        found["stores"] = "it may change things"
        if sender := address or next((word for word in words if word in _SENDS), ""):
            found["sends"] = f"'{sender}' suggests that it reaches someone"
        if verb := next((word for word in words if word in _DESTROYS), ""):
            found["destroys"] = f"'{verb}' suggests lasting damage"
        elif hints.get("destructiveHint") is not False and not _SENDS.intersection(verbs):
            found["destroys"] = "nothing says that it only adds"
        if not verbs or {"exec", "execute", "run", "eval", "shell", "bash"}.intersection(words):
            found |= dict.fromkeys(
                ["reads_private", *["reads_untrusted"] * (not closed)], "its result could hold anything"
            )
    money = _amount(tool) if not read_only and _PAYS.intersection(words) else ""
    reasons = [*dict.fromkeys(found.values()), *[f"{money} looks like money paid out"] * bool(money)]
    return Guess(frozenset(found), f"{'; '.join(reasons)} (from its name, arguments and hints)", money)
