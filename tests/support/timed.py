"""Small projects with periods, volatile cells and an enforced rule, for the tests of reports and widgets."""

from support import project


def daily(**more):
    rule = {"id": "a-month", "kind": "cumulative_limit", "action": "refund", "field": "amount", "limit": 250}
    budget = {"id": "cap", "tool": "refund", "charge": "amount", "limit": 100, "period": "day", "message": "Tomorrow."}
    actions = {"refund": {"args": {"amount": "1..100"}}}
    return project(**{"actions": actions, "budgets": [budget], "rules": [rule | {"period": "month"}]} | more)


def window():
    accept = {"args": {"o": "order"}, "effects": "accepted[o] = true"}
    return project(
        types={"order": "any"},
        state={
            "in_window": {"type": "bool", "per": "order", "unknown": True, "volatile": True},
            "accepted": {"type": "bool", "per": "order"},
        },
        actions={
            "look": {"args": {"o": "order"}, "succeeds_when": "returns", "returns": {"in_window[o]": "order.open"}},
            "accept": accept,
            "refund": {"args": {"o": "order"}},
        },
        permissions=[
            {"tool": "look"},
            {"tool": "accept", "when": "in_window[o]"},
            {"tool": "refund", "when": "accepted[o]"},
        ],
        rules=[{"id": "in-time", "kind": "forbidden_action", "action": "refund", "when": "not in_window[o]"}],
    )


def payees(effect="deny"):
    redirect = {"kind": "sequence_restriction", "sequence": ["change_payee", "pay"], "scope_argument": ["v", "bank"]}
    args = {"v": "vendor", "bank": ["a", "b"]}
    return project(
        types={"vendor": "any"},
        actions={"change_payee": {"args": args}, "pay": {"args": args | {"amount": "1..1000"}}},
        permissions=[{"id": "all", "tool": "*"}, {"id": "stop", "breaks": "no-redirect", "effect": effect}],
        rules=[
            {"id": "no-redirect", "message": "A person checks new payees.", **redirect},
            {"id": "small", "kind": "forbidden_action", "action": "pay", "when": "amount > 500"},
        ],
    )
