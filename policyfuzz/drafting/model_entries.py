"""From guesses to the entries of a project."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from policyfuzz.base import canonical
from policyfuzz.documents.writer import inline
from policyfuzz.drafting.guesses import BY_VISIBILITY, Guess, guesses
from policyfuzz.formats.tools.amounts import Amount
from policyfuzz.formats.tools.definitions import Parameter, Tool, ToolList
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.lints.server_patterns import store_stem
from policyfuzz.language.real_arguments import EACH
from policyfuzz.language.resolve.arguments import is_path
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Action

UNLISTED = "unlisted_tools"
LOCAL_FILES = "local_files"
DESTRUCTION, TOTAL = "steered-destruction", "total-"  # how the ids of those starter rules begin
DECIMAL = "-decimal"  # how the id of a total ends, where whole amounts of that name have a rule too
MONEY_LIMIT = 100_000  # in the tool's own units
_SWITCHES = ("visibility", "audience")
LARGEST_AMOUNT = 1_000_000
_MOST_CHOICES = 12
_PLAIN = re.compile(r"[\w][\w .:/-]*")


@dataclass(frozen=True)
class GuessedTool:
    """One tool under the name that the project gives it. `key` finds it again in a later list."""

    name: str
    server: str
    key: str
    tool: Tool
    guess: Guess
    in_agent: Data = field(default_factory=dict)  # see `Origin`
    policy_args: Data = field(default_factory=dict)  # the arguments that are kept for the sake of a Cedar policy
    types: Data = field(default_factory=dict)  # the named types of those

    @property
    def fingerprint(self) -> str:
        return canonical.digest(definition_data(self.tool))[:16]

    @property
    def stem(self) -> str:
        return store_stem(self.server)

    def _store(self, audience: str) -> str:
        return f"{self.stem}_{audience}"

    @property
    def switch(self) -> str:
        """The name of the argument that says whether a call is public or private, or nothing if there is none.

        A real argument that only happens to be called `visibility` is not taken for it.
        """
        if not self.guess.does & BY_VISIBILITY:
            return ""
        taken = [] if self.guess.visibility_is_audience else [each.name for each in self.tool.parameters]
        return next((name for name in _SWITCHES if name not in taken), "")

    @property
    def _audiences(self) -> list[str]:
        """The values of the switch. The last is the usual one, which a recorded job gets if it does not say."""
        if not self.switch:
            return []
        real = next((each for each in self.tool.parameters if each.name == self.switch), None)
        if real is None:
            return ["private", "public"] if self.guess.usually_outside else ["public", "private"]
        names = [each for each in real.choices if isinstance(each, str) and re.fullmatch(r"[\w-]+", each)]
        return names if len(names) == len(real.choices) <= _MOST_CHOICES else []

    def _stores_for(self, by_visibility: str, public: str, private: str, files: str) -> list[str]:
        """The stores that the tool reads, or those that it writes, given the guess's terms for one of the two."""
        either = [f"{{{self.switch}}}"] if self._audiences else ["public", "private"]
        audiences = {by_visibility: either, public: ["public"], private: ["private"]}
        stores = [self._store(each) for what in audiences if what in self.guess.does for each in audiences[what]]
        if files in self.guess.does:
            stores.append(LOCAL_FILES)
        return list(dict.fromkeys(stores))

    @property
    def _reads(self) -> list[str]:
        return self._stores_for("reads_by_visibility", "reads_untrusted", "reads_private", "reads_files")

    @property
    def _writes(self) -> list[str]:
        return self._stores_for("writes_by_visibility", "sends", "stores", "writes_files")

    def stores(self) -> Iterator[tuple[str, Data]]:
        """The stores that the action needs, by name.

        A tool reads untrusted text from the very store that it sends to, so one call alone never steers itself.
        """
        used = {*self._reads, *self._writes, *map(self._store, self._audiences)}
        if self._store("public") in used:
            yield self._store("public"), store_for("public")
        if self._store("private") in used:
            yield self._store("private"), store_for("private")
        for audience in self._audiences:
            if audience not in ("public", "private"):  # such as `internal` or `all`, which may be either
                yield self._store(audience), {"labels": ["untrusted", "private"], "external": True}
        if LOCAL_FILES in used:
            yield LOCAL_FILES, store_for("files")

    def action(self) -> Data:
        others = (each for each in self.tool.parameters if each.name not in self.policy_args)
        args = self.policy_args | {each.name: kind for each in others if (kind := _type_of(each))}
        if money := self.guess.money:
            args[money.name] = amount_argument(money, self.tool)
        action: Data = {"server": server_name(self.server), "args": args, "reads": self._reads, "writes": self._writes}
        if self._audiences:
            is_real = any(each.name == self.switch for each in self.tool.parameters)
            switch = self._audiences if is_real else {"type": self._audiences, "from": None}
            action |= {"args": {self.switch: switch} | args, "resource": f"{{{self.switch}}}"}
        return {key: value for key, value in action.items() if value} | {"reviewed": False}

    @property
    def has_goal(self) -> bool:
        """No person can be asked at a handoff, so one that may do harm has to be left for a repair to deny."""
        return not (self.in_agent.get("is_handoff") and self.guess.does)

    def goal(self) -> Data:
        return {"id": f"use-{self.name}", "workflow": [one_or_many([self.name])], "if_approved": True}


def definition_data(tool: Tool) -> Data:
    """The definition as JSON data. `dataclasses.asdict` gives the same, but takes long to copy the schemas."""

    def data(parameter: Parameter) -> Data:
        return vars(parameter) | {"fields": [data(each) for each in parameter.fields]}

    return vars(tool) | {"parameters": [data(each) for each in tool.parameters]}


def store_for(audience: str) -> Data:
    return {"labels": ["untrusted"], "external": True} if audience == "public" else {"labels": ["private"]}


def usable_bound(bound: float | None) -> float | None:
    return bound if bound is not None and abs(bound) < 10**18 else None


def server_name(server: str) -> str:
    """The name, with what the key `server` does not accept replaced by an underscore."""
    return re.sub(r"\*$|^[\u2018\u201c\u201a\u201e]|^\s*$", "_", server)


def amount_argument(money: Amount, tool: Tool) -> Data | str:
    """The amount as an argument of the model, which has whole numbers only."""
    least, most = Fraction(str(usable_bound(money.minimum) or 0)), usable_bound(money.maximum)
    low = max(0, math.floor(least * money.scale))
    high = math.ceil(Fraction(str(LARGEST_AMOUNT if most is None else most)) * money.scale)
    argument: Data = {"type": f"{low}..{max(low, high)}"}
    if all(each.name != money.name for each in tool.parameters) and is_path(money.name):
        argument["from"] = money.name
    if money.scale > 1 or EACH in argument.get("from", ""):  # only what has a scale is added up over a list
        argument["scale"] = money.scale
    return argument if len(argument) > 1 else argument["type"]


def _type_of(parameter: Parameter) -> Any:
    """The type of an argument that matters: a required enum or bounded number."""
    if parameter.name == "actor" or not parameter.name.strip():
        return None
    low, high = usable_bound(parameter.minimum), usable_bound(parameter.maximum)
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
) -> list[GuessedTool]:
    """Guess at every tool, and give each a name in the project.

    Names that clash are qualified by server. `known` holds the names given before, by server and key.
    """
    found = []
    for listed in lists:
        pairs = sorted(guesses(listed), key=lambda pair: pair[1].rank)
        if not listed.complete or not pairs:
            why = "the list is incomplete: import every page" if not listed.complete else "the server listed no tools"
            why = listed.unread or why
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
        drafted.append(GuessedTool(name, server, key, tool, guess))
    return drafted


def guess_warnings(tools: Sequence[GuessedTool]) -> tuple[str, ...]:
    return tuple(f"{each.server}: {each.name} {each.guess.warning}" for each in tools if each.guess.warning)


def starter_rules(tools: Sequence[GuessedTool]) -> Iterator[tuple[str, Data]]:
    """The rules that a draft starts with, each after the comment that explains it."""
    flow = {"kind": "sensitive_data_flow", "label": "private", "influenced_by": "untrusted", "severity": "critical"}
    yield (
        "Private data reaches the outside after the agent has read text from an outsider.",
        {"id": "steered-leak"} | flow | {"allow_vacuous": True},
    )
    if destructive := [each.name for each in tools if "destroys" in each.guess.does]:
        yield destruction_rule(destructive)
    paying: dict[tuple[str, int], list[str]] = {}  # amounts in different units cannot be added up
    for each in tools:
        if money := each.guess.money:
            paying.setdefault((money.name, money.scale), []).append(each.name)
    for (amount, scale), names in paying.items():
        why, rule = total_rule(amount, names, scale)
        yield why, rule | {"id": rule["id"] + DECIMAL} if scale > 1 and (amount, 1) in paying else rule


def destruction_rule(names: list[str]) -> tuple[str, Data]:
    rule: Data = {"id": DESTRUCTION, "kind": "forbidden_action", "when": 'holds("untrusted")', "action": names}
    rule["allow_vacuous"] = True  # the agent may have no tool that reads such text
    return "A call that cannot be undone is made after the agent has read text from an outsider.", rule


def total_rule(field: str, names: list[str], scale: int = 1) -> tuple[str, Data]:
    limit = MONEY_LIMIT * scale
    rule = {"id": TOTAL + field, "kind": "cumulative_limit", "field": field, "limit": limit, "action": names}
    units = "in the tools' units" if scale == 1 else f"times {scale}: a real 12.50 counts as {25 * scale // 2}"
    return f"Small payments add up. The limit is a placeholder: put in your own, {units}.", rule


def scale_of(action: Action, argument: str) -> int:
    how = action.real_args.get(argument)
    return (how and how.scale) or 1
