"""How many routes hang on each tool's guess, which says where a review is worth most."""

from __future__ import annotations

from collections import Counter, defaultdict

from policyfuzz.checking.result import Result
from policyfuzz.language.spec import SensitiveDataFlow


def routes_hanging_on(result: Result) -> Counter[str]:
    """A route hangs on the action that does its harm, and on one that alone reads its source or the steering text."""
    model = result.spec.model
    by_store: defaultdict[str, set[str]] = defaultdict(set)
    by_label: defaultdict[str, set[str]] = defaultdict(set)
    for action in model.actions.values():
        for store in action.stores(action.reads + tuple(source for source, _ in action.copies)):
            by_store[store].add(action.id)
            for label in model.stores[store].labels:
                by_label[label].add(action.id)
    counts: Counter[str] = Counter()
    for route in result.routes:
        rule, needed = result.spec.rules[route.rule], [{route.action or ""}]
        if isinstance(rule, SensitiveDataFlow):
            needed += [by_store[route.source or ""], *(by_label[label] for label in rule.labels[1:])]
        counts.update({name for actions in needed if len(actions) == 1 for name in actions})
    return counts
