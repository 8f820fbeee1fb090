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
from policyfuzz.drafting import files as texts
from policyfuzz.drafting import model_entries
from policyfuzz.drafting.model_entries import DECIMAL, MONEY_LIMIT, scale_of
from policyfuzz.drafting.record import Origin
from policyfuzz.formats.tools.amounts import HUNDREDTHS, Amount, find_amount
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.expressions.tree import ACTOR
from policyfuzz.language.lints.server_patterns import server_of_action, store_stem
from policyfuzz.language.prompt_authors import CUSTOMER, signed_in
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import CumulativeLimit, ForbiddenAction, Rule, Spec

_MEANING = ("kind", "when", "field", "scope_argument")  # two rules that agree on these keys forbid the same thing


@dataclass(frozen=True)
class Behaviour:
    """What a tool is taken to do, as the editor shows it. `pays` is the argument that holds the amount, or empty."""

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
    def behaviour(self) -> Behaviour:
        paid = (self._written_rule(key).get("field", "") for key in self._total_rules)
        return Behaviour(
            description=self.action.description or (self.origin.definition.description if self.origin else ""),
            reads=tuple(map(str, as_list(self.written.get("reads")))),
            writes=tuple(map(str, as_list(self.written.get("writes")))),
            destroys=bool(self._destruction_rules),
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
    def _destruction_rules(self) -> list[str]:
        return self._listed_by(ForbiddenAction, model_entries.DESTRUCTION)

    @property
    def _total_rules(self) -> list[str]:
        return self._listed_by(CumulativeLimit, model_entries.TOTAL)

    @property
    def starter_rules(self) -> list[str]:
        return self._destruction_rules + self._total_rules

    @property
    def usual_stores(self) -> dict[str, str]:
        """The stores that the editor offers: `public`, `private`, `files`, and `either` where an argument chooses."""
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
        left = self._destruction_rules * (not new.destroys) + self._total_rules * (new.pays != old.pays)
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
        if new.description != old.description:
            keys["description"] = new.description
        return keys

    def _missing_stores(self, names: list[str]) -> dict[str, Data]:
        usual, wanted = self.usual_stores, set(names)
        if usual.get("either") in wanted:
            wanted |= {usual["public"], usual["private"]}
        kinds = (kind for kind, name in usual.items() if name in wanted and name not in self.spec.model.stores)
        return {usual[kind]: model_entries.store_for(kind) for kind in kinds if kind != "either"}


def join_rule(policy: Patch, why: str, rule: Data, spec: Spec) -> None:
    """Put tools under a starter rule: add its actions to the like rule in the file, or else add the rule.

    `why` is the comment for a new rule, and `spec` is the project that the file belongs to.
    """
    written = list(enumerate(policy.data["rules"]))
    if rule["kind"] == "cumulative_limit" and signed_in(spec):
        rule = rule | {"scope_argument": CUSTOMER}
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
        policy.add_to_section("rules", rule, texts.rule_lines(why, rule))
        return
    index, held = alike[0]
    policy.replace(("rules", index, "action"), [*missing, *as_list(held["action"])])


def _has_same_units(held: Rule, starter: Data, spec: Spec) -> bool:
    """Whether a rule in the file counts amounts in the scale of this starter rule, which its limit shows."""
    if not isinstance(held, CumulativeLimit) or not held.field:
        return True
    scales = {scale_of(spec.model.actions[name], held.field) for name in held.pattern.actions}
    return scales == {starter["limit"] // MONEY_LIMIT}


def leave_rules(policy: Patch, rule_ids: list[str], name: str) -> None:
    """Take an action out of these rules. A rule that is left with no action is deleted."""
    rules = []
    for rule in policy.data["rules"]:
        if rule["id"] not in rule_ids:
            rules.append(rule)
        elif others := [each for each in as_list(rule["action"]) if each != name]:
            rules.append(rule | {"action": others})
    policy.replace(("rules",), rules)
