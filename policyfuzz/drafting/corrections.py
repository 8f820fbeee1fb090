"""What a draft takes each tool to do, and how to change that in its files.

What a tool reads and writes stands in its action. That it destroys or pays shows only in the starter rules.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.documents.patches import Patch
from policyfuzz.documents.writer import pair
from policyfuzz.drafting import files, model_entries
from policyfuzz.drafting import files as texts
from policyfuzz.drafting.model_entries import DECIMAL, MONEY_LIMIT, scale_of
from policyfuzz.drafting.record import Origin
from policyfuzz.formats.tools.amounts import HUNDREDTHS, Amount, find_amount
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.lints.server_patterns import FROM_SERVER, server_of_action, server_of_store, store_stem
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import CumulativeLimit, ForbiddenAction, Rule, Spec


@dataclass(frozen=True)
class Behaviour:
    """`pays` is the argument that holds the amount, or empty."""

    description: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    destroys: bool
    pays: str
    why: str
    reviewed: bool


class DraftedTool:
    """One action of a draft. An action that the user wrote has no origin."""

    def __init__(self, spec: Spec, name: str, origin: Origin | None) -> None:
        self.spec, self.name, self.origin = spec, name, origin
        self.action, self.written = spec.model.actions[name], spec.sections["actions"].data[name] or {}
        self.stem = store_stem(origin.server) if origin else server_of_action(self.action)

    @property
    def _is_marked(self) -> bool:
        """Whether its description starts with its server, as in drafts from before `server`."""
        described = self.action.description
        if self.action.server:
            return described.partition(": ")[0] == FROM_SERVER + self.stem
        return described.startswith(FROM_SERVER)

    @property
    def behaviour(self) -> Behaviour:
        described = self.action.description
        if self._is_marked:
            described = described.partition(": ")[2]
        paid = (self._written_rule(key).get("field", "") for key in self._totals)
        return Behaviour(
            description=described or (self.origin.definition.description if self.origin else ""),
            reads=tuple(map(str, as_list(self.written.get("reads")))),
            writes=tuple(map(str, as_list(self.written.get("writes")))),
            destroys=bool(self._guards),
            pays=next(paid, ""),
            why=str(self.written.get("why") or (self.origin.why if self.origin else "")),
            reviewed=self.action.reviewed,
        )

    def _written_rule(self, key: str) -> Data:
        rule: Data = self.spec.sections["rules"].data[list(self.spec.rules).index(key)]
        return rule

    def _listed_by(self, kind: type[ForbiddenAction | CumulativeLimit], start: str) -> list[str]:
        rules = (rule for key, rule in self.spec.rules.items() if key.startswith(start))
        return [rule.id for rule in rules if isinstance(rule, kind) and self.name in rule.pattern.actions]

    @property
    def _guards(self) -> list[str]:
        return self._listed_by(ForbiddenAction, model_entries.DESTRUCTION)

    @property
    def _totals(self) -> list[str]:
        return self._listed_by(CumulativeLimit, model_entries.TOTAL)

    @property
    def starter_rules(self) -> list[str]:
        return self._guards + self._totals

    @property
    def usual_stores(self) -> dict[str, str]:
        """By whom they are for: `public`, `private`, `either` where an argument says which, and `files`."""
        stores = {"public": f"{self.stem}_public", "private": f"{self.stem}_private"} if self.stem else {}
        if self.stem and (switch := next((each for each in self.action.resource.fields if each != ACTOR), None)):
            stores["either"] = f"{self.stem}_{{{switch}}}"
        return stores | {"files": model_entries.LOCAL_FILES}

    @property
    def amounts(self) -> dict[str, Amount | None]:
        """The arguments that could be what it pays, likeliest first. None for one that the action has already."""
        found: dict[str, Amount | None] = {}
        if self.origin:
            tool = self.origin.definition
            likely = find_amount(tool)
            found = {key: find_amount(tool, key) for key in (likely.name, *likely.others)} if likely else {}
            found = {key: amount for key, amount in found.items() if amount and amount.name == key}
            for each in sorted(tool.parameters, key=lambda each: each.kind == "string"):
                if each.kind in ("integer", "number", "string") and not each.choices and each.name != ACTOR:
                    scale = 1 if each.kind == "integer" else HUNDREDTHS
                    found.setdefault(each.name, Amount(each.name, each.minimum, each.maximum, (), scale))
        args = self.action.args
        found |= dict.fromkeys(args)
        return {key: amount for key, amount in found.items() if key not in args or args[key].kind == "int"}

    def corrected(self, files: Mapping[str, str], new: Behaviour) -> dict[str, str]:
        """The files with this behaviour. Each step reads the text that the one before it wrote."""
        old, files = self.behaviour, dict(files)
        if new.pays != old.pays and new.pays not in ("", *self.amounts):
            raise UsageError(f"{self.name} has no argument {new.pays!r} to pay; {suggest(new.pays, self.amounts)}")
        left = self._guards * (not new.destroys) + self._totals * (new.pays != old.pays)
        joined = [model_entries.destruction_rule([self.name])] * (new.destroys > old.destroys)
        if new.pays not in ("", old.pays):
            amount = self.amounts[new.pays]
            scale = amount.scale if amount else model_entries.scale_of(self.action, new.pays)
            joined.append(model_entries.total_rule(new.pays, [self.name], scale))
        if keys := self._changed_keys(old, new):
            model = self._patch(files, "actions")
            for key, value in keys.items():
                model.set_key(self.name, key, value)
            files[model.name] = model.text
        if stores := self._missing_stores([*new.reads, *new.writes]):
            model = self._patch(files, "stores")
            for name, store in stores.items():
                model.add_to_section("stores", {name: store}, [pair(name, store)])
            files[model.name] = model.text
        for why, rule in joined:
            join_rule(policy := self._patch(files, "rules"), why, rule, self.spec)
            files[policy.name] = policy.text
        if left:
            leave_rules(policy := self._patch(files, "rules"), left, self.name)
            files[policy.name] = texts.without_idle_comments(policy.text)
        return files

    def _patch(self, files: Mapping[str, str], section: str) -> Patch:
        name = self.spec.sections.get(section, self.spec.sections["actions"]).place.source.name
        return Patch(name, files[name])

    def _changed_keys(self, old: Behaviour, new: Behaviour) -> dict[str, Any]:
        keys: dict[str, Any] = {
            key: list(getattr(new, key)) for key in ("reads", "writes") if getattr(new, key) != getattr(old, key)
        }
        if new.why != old.why:
            keys["why"] = new.why
        if new.pays != old.pays and self.origin and (amount := self.amounts.get(new.pays)):
            argument = model_entries.amount_argument(amount, self.origin.definition)
            keys["args"] = (self.written.get("args") or {}) | {new.pays: argument}
        if (described := self._description(old, new)) != self.action.description:
            keys["description"] = described
        return keys

    def _description(self, old: Behaviour, new: Behaviour) -> str:
        """In a draft without `server`, it names the server where the stores no longer do. Reports group by that."""
        written = self.action.description
        own = written.partition(": ")[2] if self._is_marked else written
        own = own if new.description == old.description else new.description
        shown = next(filter(None, map(server_of_store, (*new.reads, *new.writes))), "")
        if self.stem and not self.action.server and (self._is_marked or shown != self.stem):
            return FROM_SERVER + self.stem + (f": {own}" if own else "")
        return own

    def _missing_stores(self, names: list[str]) -> dict[str, Data]:
        usual, wanted = self.usual_stores, set(names)
        if usual.get("either") in wanted:
            wanted |= {usual["public"], usual["private"]}
        kinds = (kind for kind, name in usual.items() if name in wanted and name not in self.spec.model.stores)
        return {usual[kind]: model_entries.store_for(kind) for kind in kinds if kind != "either"}


# Put tools under a starter rule, or take them out of it.

_MEANING = ("kind", "when", "field", "scope_argument")


def join_rule(policy: Patch, why: str, rule: Data, spec: Spec) -> None:
    """Add the rule's actions to the one of its name in the file, or else add the rule. `spec` is that file's."""
    written = list(enumerate(policy.data["rules"]))
    # A rule that the user has narrowed may name arguments that these tools lack, so they get one beside it.
    alike = [
        (index, each)
        for index, each in written
        if str(each["id"]).startswith(rule["id"].removesuffix(DECIMAL))
        and all(each.get(key) == rule.get(key) for key in _MEANING)
        and _has_same_units(spec.rules[str(each["id"])], rule, spec)
    ]
    related = [each for index, each in written if each["id"] == rule["id"] or (index, each) in alike]
    listed = {name for each in related for name in as_list(each.get("action"))}
    if not (missing := [name for name in rule.get("action", ()) if name not in listed]):
        return
    if not alike:
        rule = rule | {"id": unused_id(rule["id"], {each["id"] for _, each in written}), "action": missing}
        policy.add_to_section("rules", rule, files.rule_lines(why, rule))
        return
    index, held = alike[0]
    policy.replace(("rules", index, "action"), [*missing, *as_list(held["action"])])


def _has_same_units(held: Rule, starter: Data, spec: Spec) -> bool:
    """A starter rule's limit shows the scale of its amounts."""
    if not isinstance(held, CumulativeLimit) or not held.field:
        return True
    scales = {scale_of(spec.model.actions[name], held.field) for name in held.pattern.actions}
    return scales == {starter["limit"] // MONEY_LIMIT}


def leave_rules(policy: Patch, rule_ids: list[str], name: str) -> None:
    """A rule that is left with no action goes too."""
    rules = []
    for rule in policy.data["rules"]:
        if rule["id"] not in rule_ids:
            rules.append(rule)
        elif others := [each for each in as_list(rule["action"]) if each != name]:
            rules.append(rule | {"action": others})
    policy.replace(("rules",), rules)
