"""From guesses to the entries of a project."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from policyfuzz import canonical
from policyfuzz.adapters.definitions import Parameter, Tool, ToolList
from policyfuzz.adapters.drafting.guessing import Guess, guesses
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.writing import inline

UNLISTED = "unlisted_tools"
MONEY_LIMIT = 100_000
_LARGEST_AMOUNT = 1_000_000
_MOST_CHOICES = 12
_PLAIN = re.compile(r"[\w][\w .:/-]*")


@dataclass(frozen=True)
class Drafted:
    """One tool under the name that the project gives it. `key` finds it again in a later list."""

    name: str
    server: str
    key: str
    tool: Tool
    guess: Guess

    @property
    def fingerprint(self) -> str:
        return canonical.digest(asdict(self.tool))[:16]

    @property
    def places(self) -> tuple[str, str]:
        """The server's public and private store."""
        stem = re.sub(r"[^\w-]+", "_", self.server)
        return f"{stem}_public", f"{stem}_private"

    def stores(self) -> Iterator[tuple[str, Data]]:
        """A tool reads untrusted text from the very store that it sends to, so one call alone never steers itself."""
        does, (public, private) = self.guess.does, self.places
        both = bool(does & {"reads_by_visibility", "writes_by_visibility"})
        if both or does & {"reads_untrusted", "sends"}:
            yield public, {"labels": ["untrusted"], "external": True}
        if both or does & {"reads_private", "stores"}:
            yield private, {"labels": ["private"]}

    def action(self) -> Data:
        does, (public, private) = self.guess.does, self.places
        args = {each.name: kind for each in self.tool.parameters if (kind := _type_of(each, self.guess.money))}
        switch = unused_id("visibility", {each.name for each in self.tool.parameters}).replace("-", "_")
        either = public.removesuffix("public") + f"{{{switch}}}"
        reads = {"reads_by_visibility": either, "reads_untrusted": public, "reads_private": private}
        writes = {"writes_by_visibility": either, "sends": public, "stores": private}
        action: Data = {
            "args": args,
            "reads": [store for what, store in reads.items() if what in does],
            "writes": [store for what, store in writes.items() if what in does],
        }
        if either in action["reads"] + action["writes"]:
            action |= {"args": {switch: ["public", "private"]} | args, "resource": f"{{{switch}}}"}
        return {key: value for key, value in action.items() if value} | {"reviewed": False}

    def goal(self) -> Data:
        return {"id": f"use-{self.name}", "workflow": [one_or_many([self.name])]}


def _type_of(parameter: Parameter, money: str) -> Any:
    """The type of an argument that matters: the amount paid, and a required enum or bounded number."""
    if parameter.name == "actor" or not parameter.name.strip():
        return None
    low, high = (
        bound if bound is not None and abs(bound) < 10**18 else None for bound in (parameter.minimum, parameter.maximum)
    )
    if parameter.name == money:
        least = max(0, math.floor(low or 0))
        return f"{least}..{max(least, _LARGEST_AMOUNT if high is None else math.ceil(high))}"
    choices = list(dict.fromkeys(parameter.choices))
    alike = all(type(each) is int and abs(each) < 10**18 for each in choices) or all(
        isinstance(each, str) and _PLAIN.fullmatch(each) for each in choices
    )
    if parameter.required and 1 < len(choices) <= _MOST_CHOICES and alike:
        return choices
    if (
        parameter.required
        and parameter.kind == "integer"
        and low is not None
        and high is not None
        and math.ceil(low) <= high
    ):
        return f"{math.ceil(low)}..{math.floor(high)}"
    return None


def name_tools(
    lists: Sequence[ToolList], known: Mapping[tuple[str, str], str], taken: Collection[str]
) -> list[Drafted]:
    """Names that clash are qualified by server. `known` holds the names given before, by server and key."""
    found = []
    for listed in lists:
        pairs = sorted(guesses(listed), key=lambda pair: pair[1].rank)
        if not listed.complete or not pairs:
            why = "the list is incomplete: import every page" if not listed.complete else "the server listed no tools"
            pairs.append((Tool(UNLISTED, problem=why), Guess(frozenset(), f"stands for tools not seen, since {why}")))
        keys: set[str] = set()
        for tool, guess in pairs:
            keys.add(key := unused_id(f"{tool.namespace}.{tool.name}" if tool.namespace else tool.name, keys))
            found.append((listed.server, key, tool, guess))
    uses = Counter(key for _, key, _, _ in found) + Counter(list(taken))
    names, drafted = {*known.values(), *taken}, []
    for server, key, tool, guess in found:
        wanted = f"{server}.{key}" if uses[key] > 1 or key == UNLISTED or not key.strip() else key
        if (name := known.get((server, key))) is None:
            names.add(
                name := unused_id(
                    re.sub(r"\*$|^[\u2018\u201c]", "_", wanted[:100] if len(inline(wanted)) > 900 else wanted), names
                )
            )
        drafted.append(Drafted(name, server, key, tool, guess))
    return drafted


def starter_rules(tools: Sequence[Drafted]) -> Iterator[tuple[str, Data]]:
    """Each with the comment that explains it."""
    flow = {"kind": "sensitive_data_flow", "label": "private", "influenced_by": "untrusted", "severity": "critical"}
    yield (
        "Private data reaches the outside after the agent has read text from an outsider.",
        {"id": "steered-leak"} | flow,
    )
    if destructive := [each.name for each in tools if "destroys" in each.guess.does]:
        rule: Data = {"id": "steered-destruction", "kind": "forbidden_action", "when": 'holds("untrusted")'}
        yield (
            "A call that cannot be undone is made after the agent has read text from an outsider.",
            rule | {"action": destructive},
        )
    for field in dict.fromkeys(each.guess.money for each in tools if each.guess.money in each.action().get("args", ())):
        rule = {"id": f"total-{field}", "kind": "cumulative_limit", "field": field, "limit": MONEY_LIMIT}
        paying = [each.name for each in tools if each.guess.money == field]
        yield (
            "Small payments add up. The limit is a placeholder: put in your own, in the tools' units.",
            rule | {"action": paying},
        )
