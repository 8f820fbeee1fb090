"""The budget that mirrors a `cumulative_limit`."""

from __future__ import annotations

from policyfuzz.language.enforcement import Data
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import Budget, CumulativeLimit
from policyfuzz.language.syntax import name_source


def budget_for(rule: CumulativeLimit, tools: tuple[str, ...]) -> Data:
    per = {"per": one_or_many(list(rule.keys))} if rule.keys else {}
    return {"tool": one_or_many(tools)} | per | {"charge": _charge(rule), "limit": rule.limit.written}


def _charge(rule: CumulativeLimit) -> str | int:
    charge: str | int = name_source(rule.field) if rule.field else 1
    when = rule.pattern.when
    if when.text == "true" or when.reads_state:  # a charge cannot read the state, so then every call counts
        return charge
    return f"{charge} if ({when.text}) else 0"


def mirrors(budget: Budget, rule: CumulativeLimit) -> bool:
    """Whether each total of the budget is at most the rule's, so that it refuses only calls that break the rule."""
    charges_alike = budget.charge is not None and budget.charge.text == str(_charge(rule))
    counts_no_more = set(budget.actions) <= set(rule.pattern.actions) and rule.keys.keys() <= budget.per.keys()
    return charges_alike and counts_no_more and not rule.pattern.when.reads_state and _allows_as_much(budget, rule)


def _allows_as_much(budget: Budget, rule: CumulativeLimit) -> bool:
    if budget.limit.fixed is not None:
        return budget.limit.fixed >= rule.limit.highest
    # A computed limit may fall below the total, and the budget then refuses even calls that the rule does not count.
    return budget.limit.written == rule.limit.written and rule.pattern.when.text == "true"
