"""Small projects that each aim at one assumption of the proofs for any number of values."""

import pytest
from support import many, project

TYPES = {"user": "any", "order": "any", "kind": ["a", "b"]}


def tool(args="", requires=(), effects=()):
    return {"args": {name: many.ARGUMENTS[name] for name in args.split()}, "requires": requires, "effects": effects}


def check(state, when, **actions):
    """The harm is a state or, without `when`, a call of `harm`."""
    rule = {"kind": "forbidden_state", "when": when} if when else {"kind": "forbidden_action", "action": "harm"}
    state = {name: many.STATE[name] for name in state.split()}
    return project(types=TYPES, state=state, actions=actions, rules=[{"id": "rule"} | rule]).check(effort=0.1)


COUNT = "total = min(3, total + 1)"
GRANT = tool("u", "not admin[u]", ["admin[u] = true", COUNT])
FINISH = tool("o", "not done[o]", ["done[o] = true", COUNT])

# Each has the length of its shortest witness, its variables, its harmful state and its actions.
HARMFUL = {
    "three values pass by": (3, "done total", "total == 3", {"finish": FINISH}),
    "only with two orders, of two owners": (
        3,
        "admin owner total",
        "",
        {
            "grant": tool("o", "not admin[owner[o]]", ["admin[owner[o]] = true", COUNT]),
            "harm": tool(
                "o p", ["total == 2", "all(x == o or x == p for x in order)", "all(admin[owner[x]] for x in order)"]
            ),
        },
    ),
}


@pytest.mark.parametrize("name", HARMFUL)
def test_harm_that_a_careless_abstraction_would_lose_is_found(name):
    length, state, when, actions = HARMFUL[name]

    rule = check(state, when, **actions).rules["rule"]

    assert rule.witness and len(rule.witness) == length


def test_a_sum_is_explained_where_no_action_bears_on_it():
    result = check("admin total", "sum(admin[x] for x in user) > 2", count=tool(effects=COUNT))

    assert (result.verdict, result.rules["rule"].holds_because.kind) == ("VERIFIED", "EFFECTS")
