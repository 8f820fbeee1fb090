"""Put tools under a starter rule, or take them out of it."""

from __future__ import annotations

from policyfuzz.drafting import texts
from policyfuzz.drafting.modelling import DECIMAL, MONEY_LIMIT, scale_of
from policyfuzz.drafting.patching import Patch
from policyfuzz.language.enforcement import Data, unused_id
from policyfuzz.language.schema import as_list
from policyfuzz.language.spec import CumulativeLimit, Rule, Spec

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
        policy.add_to_section("rules", rule, texts.rule_lines(why, rule))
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
