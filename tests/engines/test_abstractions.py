"""Small projects that each aim at one assumption of the proofs for any number of values."""

import pytest
from support import many, project

TYPES = {"user": "any", "order": "any", "kind": ["a", "b"]}
STATE = many.STATE | {"seller": many.STATE["owner"]}


def tool(args="", requires=(), effects=()):
    return {"args": {name: many.ARGUMENTS[name] for name in args.split()}, "requires": requires, "effects": effects}


def check(state, actions, when):
    """The harm is a state or, without `when`, a call of `harm`."""
    rule = {"kind": "forbidden_state", "when": when} if when else {"kind": "forbidden_action", "action": "harm"}
    state = {name: STATE[name] for name in state.split()}
    return project(types=TYPES, state=state, actions=actions, rules=[{"id": "rule"} | rule]).check()


COUNT = "total = min(3, total + 1)"
GRANT = tool("u", "not admin[u]", ["admin[u] = true", COUNT])
FINISH = tool("o", "not done[o]", ["done[o] = true", COUNT])
TAKE = tool("o u", "holder[o] == none", ["holder[o] = u", COUNT])
REPORT = tool("u v", ["u != v", "boss[u] == none"], ["boss[u] = v", COUNT])
LOGIN = tool("u", effects="session = u")
ONLY_TWO = "all(x == o or x == p for x in order)"
UNPAIRED = ["not any(shared[x, o] for x in user)", "not any(shared[u, x] for x in order)"]

# By what an abstraction must allow for: the length of the shortest witness, the variables, the actions and the harm.
HARMFUL = {
    "the environment": (3, "done total", {"finish": FINISH}, "total == 3"),
    "a cell of the environment changes": (
        4,
        "count total",
        {
            "add": tool("o", "count[o] == 0", "count[o] = 1"),
            "use": tool("o", "count[o] == 1", ["count[o] = 2", COUNT]),
        },
        "total == 2",
    ),
    "a loose sum changes": (
        1,
        "done total",
        {"finish": tool("", "sum(done[x] for x in order) == 0", ["done[x] = true for x in order", COUNT])},
        "total == 1 and sum(done[x] for x in order) > 3",
    ),
    "a sum that compares two pointers": (
        0,
        "owner seller",
        {"idle": tool()},
        "sum(owner[x] == seller[x] for x in order) == 0"
        " and any(sum(owner[x] == y or seller[x] == y for x in order) == 0 for y in user)",
    ),
    "a loop that reuses the name of one around it": (
        1,
        "flagged owner done",
        {"finish": tool("o", "not flagged[owner[o]]", "done[o] = true")},
        "any(done[x] and any(flagged[owner[x]] for y in order for x in order) for x in order)",
    ),
    "a chain of pointers": (
        3,
        "boss total",
        {"report": REPORT, "harm": tool("u", ["none != boss[u]", "none != boss[boss[u]] != u"])},
        "",
    ),
    "the values that decide loops": (
        3,
        "done total",
        {"finish": FINISH},
        "any(done[x] and done[y] and done[z] and x != y != z != x for x in order for y in order for z in order)",
    ),
    "one value for each round of a short loop": (
        2,
        "mood",
        {"set": tool("o k", effects="mood[o] = k")},
        "all(any(mood[x] == y for x in order) for y in kind)",
    ),
    "a world of one": (1, "total", {"harm": tool("o p", ["o == p", "all(x == o for x in order)"])}, ""),
    "one user and two orders": (
        1,
        "total",
        {"harm": tool("o p u", ["o != p", ONLY_TWO, "all(x == u for x in user)"])},
        "",
    ),
    "two orders only, of two owners": (
        3,
        "admin owner total",
        {
            "grant": tool("o", "not admin[owner[o]]", ["admin[owner[o]] = true", COUNT]),
            "harm": tool("o p", ["total == 2", ONLY_TWO, "all(admin[owner[x]] for x in order)"]),
        },
        "",
    ),
    "pointers that lead outside": (
        3,
        "admin owner done",
        {
            "grant": tool("o", "not admin[owner[o]]", ["admin[owner[o]] = true", "done[o] = true"]),
            "harm": tool("o p", ["o != p", "done[o] and done[p]", "all(admin[owner[x]] for x in order)"]),
        },
        "",
    ),
    "the others' share of a sum": (3, "done total", {"finish": FINISH}, "sum(done[x] for x in order) > 2"),
    "a sum that starts above nothing": (0, "done total", {"finish": FINISH}, "sum(not done[x] for x in order) > 3"),
    "a sum that an effect sweeps": (
        1,
        "done total",
        {"finish": tool("", "total == 0", ["done[x] = true for x in order", COUNT])},
        "sum(done[x] for x in order) > 3",
    ),
    "a sum for each key": (
        3,
        "holder total",
        {"take": TAKE},
        "any(sum(holder[x] == y for x in order) > 2 for y in user)",
    ),
    "a sum whose key is none": (
        0,
        "holder session",
        {"login": LOGIN},
        "sum(holder[x] == session for x in order) > 3",
    ),
    "a sum that reads another value's cell": (
        1,
        "admin owner total",
        {"grant": GRANT},
        "sum(admin[owner[x]] for x in order) > 3",
    ),
    "an all inside an any": (
        3,
        "shared",
        {
            "share": tool("u o", UNPAIRED, "shared[u, o] = true"),
            "harm": tool("u v", ["u != v", "not any(all(not shared[y, x] for x in order) for y in user)"]),
        },
        "",
    ),
}

SAFE = {
    "a quota for each user": (
        "holder",
        {"take": tool("o u", "sum(holder[x] == u for x in order) < 2", "holder[o] = u")},
        "any(sum(holder[o] == u for o in order) > 2 for u in user)",
    ),
    "a quota for the session": (
        "holder session",
        {"login": LOGIN, "take": tool("o", "sum(holder[x] == session for x in order) < 2", "holder[o] = session")},
        "any(sum(holder[o] == u for o in order) > 2 for u in user)",
    ),
    "every finished order has a holder": (
        "done holder",
        {"finish": tool("o u", effects=["done[o] = true", "holder[o] = u"])},
        "any(done[x] and not any(holder[x] == y for y in user) for x in order)",
    ),
    "only admins hold orders": (
        "admin holder total",
        {"grant": GRANT, "take": tool("o u", "admin[u]", "holder[o] = u")},
        "any(holder[x] != none and not admin[holder[x]] for x in order)",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HARMFUL)
def test_harm_that_a_careless_abstraction_would_lose_is_found(name):
    length, *parts = HARMFUL[name]

    witness = check(*parts).rules["rule"].witness

    assert witness and len(witness) == length


# Each is true if there are enough users, but not among as few as decide its outermost loop.
NESTED_LOOPS = [
    "all(any(x != y for y in user) for x in user)",
    "not any(all(x == y for y in user) for x in user)",
    "any(not all(x == y for y in user) for x in user)",
    "not all(false for x in user if any(x != y for y in user))",
    "any(any(x != y for y in user) == true for x in user)",
    "any(all(any(x != z != y for z in user) for y in user) for x in user)",
    'sum(all(any(x != y != z != x and k == "a" for y in user for z in user) for x in user) for k in kind) == 1',
]


@pytest.mark.parametrize("when", NESTED_LOOPS)
def test_an_inner_loop_may_need_more_values_than_the_outer_one(when):
    assert check("total", {"idle": tool()}, when).verdict == "COUNTEREXAMPLE"


@pytest.mark.parametrize("name", SAFE)
def test_plainly_safe_projects_are_proven(name):
    assert check(*SAFE[name]).verdict == "VERIFIED"


USERS, ORDERS, BOTS = ([f"{letter}{number}" for number in range(20)] for letter in "uob")
BOT_ACTORS = {name: {"roles": "bot"} for name in BOTS}
ONLY_THE_BOSS = [{"role": "*"}, {"role": "bot", "effect": "deny"}]


def starting(name, initial):
    return {"state": {name: {key: many.STATE[name][key] for key in ("type", "per")} | {"initial": initial}}}


# One value of a long list differs from the rest: what a call needs to do harm, and the sections that make it differ.
ODD_ONES = {
    "a literal": ('u == "u7"', {}),
    "a list": ('u in ["u7", "u8"]', {}),
    "a start": ("count[o] == 2", starting("count", {"o3": 1, "o7": 2})),
    "a start that points": ("holder[o] == u", starting("holder", {"o7": "u7"})),
    "a table with two indexes": ("shared[u, o]", starting("shared", {"u7": {"o7": True}})),
    "a sum of starts": ("sum(count[x] for x in order) == 19", starting("count", dict.fromkeys(ORDERS[1:], 1))),
    "a resource": ("true", {"permissions": [{"resource": "u7"}]}),
    "a role": ("true", {"actors": BOT_ACTORS | {"b7": {"roles": "boss"}}, "permissions": ONLY_THE_BOSS}),
    "a context": ('holds("secret")', {"actors": BOT_ACTORS | {"b7": {"roles": "bot", "context": "secret"}}}),
    "a budget": ("true", {"actors": BOT_ACTORS, "budgets": [{"actor": BOTS[:7] + BOTS[8:], "charge": 2, "limit": 1}]}),
}


@pytest.mark.parametrize("name", ODD_ONES)
def test_the_one_value_of_a_long_list_that_can_do_harm_is_found(name):
    needs, sections = ODD_ONES[name]
    actions = {"harm": tool("o u", needs) | {"resource": "{u}"}}
    rules = [{"id": "rule", "kind": "forbidden_action", "action": "harm"}]

    result = project(types={"user": USERS, "order": ORDERS}, actions=actions, rules=rules, **sections).check()

    assert result.verdict == "COUNTEREXAMPLE"


def test_pointers_can_hold_more_values_than_any_call_involves():
    compare = {"args": {"k": "desk", "l": "desk"}, "requires": "clerk[k] != clerk[l]", "effects": "apart[k, l] = true"}
    pairs = " and ".join(f"apart[{k}, {other}]" for k in range(4) for other in range(k))
    result = project(
        types={"user": "any", "desk": "0..3"},
        state={
            "clerk": {"type": "user", "per": "desk", "unknown": True},
            "apart": {"type": "bool", "per": ["desk", "desk"]},
        },
        actions={"compare": compare},
        rules=[{"id": "rule", "kind": "forbidden_state", "when": pairs}],
    ).check()

    assert result.verdict == "COUNTEREXAMPLE"


def test_a_rule_that_rests_on_the_approver_is_not_assumed_of_another():
    result = project(
        types=TYPES,
        state={name: many.STATE[name] for name in ("count", "done", "total")},
        actions={
            "add": tool("o", "count[o] < 2", "count[o] += 1"),
            "use": tool("o", ["count[o] == 2", "not done[o]"], ["done[o] = true", COUNT]),
        },
        permissions=[{"tool": "add", "effect": "ask"}, {"tool": "use"}],
        rules=[
            {"id": "once", "kind": "forbidden_state", "when": "any(count[x] == 2 for x in order)"},
            {"id": "few", "kind": "forbidden_state", "when": "total == 2"},
        ],
    ).check()

    assert [each.status for each in result.rules.values()] == ["VERIFIED", "COUNTEREXAMPLE"]


def with_approver(state, actions, rule, goal, **sections):
    """The calls of `ask` go to the approver."""
    return project(
        **{"types": TYPES} | sections,
        state={name: STATE[name] for name in state.split()},
        actions=actions,
        permissions=[{"tool": "*"}, {"tool": "ask", "effect": "ask"}],
        rules=[{"id": "rule"} | rule],
        goals=[{"id": "goal"} | goal],
    ).check()


def test_the_approver_may_be_satisfied_by_a_value_that_no_call_involves():
    rule = {"kind": "forbidden_state", "when": "total == 1 and not any(flagged[x] for x in user)"}
    goal = {"reach": "total == 1 and any(not flagged[x] for x in user)"}

    result = with_approver("flagged total", {"ask": tool(effects="total = 1")}, rule, goal)

    assert result.goals["goal"].status == "REACHABLE"


def test_the_approver_judges_a_loose_sum_as_it_is_after_the_call():
    undone = "sum(total == 2 for x in user) > 0"
    actions = {"grant": GRANT, "ask": tool("u v", ["total == 2", undone], ["total = 0", "session = u"])}
    rule = {"kind": "forbidden_state", "when": undone}

    result = with_approver("admin total session", actions, rule, {"reach": "session != none"}, types={"user": USERS})

    assert result.goals["goal"].status == "REACHABLE"


def test_an_approval_may_come_from_an_actor_that_the_call_does_not_involve():
    actions = {"approve": tool("o"), "ask": tool("o")}
    rule = {"kind": "approval_required", "action": "ask", "approved_by": "approve"}

    result = with_approver("", actions, rule, {"workflow": "ask"}, actors=BOT_ACTORS, types={"order": ORDERS})

    assert result.goals["goal"].status == "REACHABLE"


def test_approvals_that_differ_only_in_which_set_has_a_member_are_kept_apart():
    args = {"args": {"o": "order", "ks": {"set": "kind"}, "ls": {"set": "kind"}}}
    actions = {
        "approve": args | {"requires": "len(ks) == 0 and len(ls) == 1"},
        "ask": tool("o", "not done[o]", ["done[o] = true", COUNT]) | args,
    }
    rule = {"kind": "approval_required", "action": "ask", "approved_by": "approve", "independent": False}

    result = with_approver("done total", actions, rule, {"reach": "total == 2"}, types=TYPES | {"kind": ["a"]})

    assert result.goals["goal"].status == "REACHABLE"


def test_a_route_may_need_one_value_before_its_last_call_and_another_after_it():
    actions = {"step": tool(effects="total = 1")}

    result = check("flagged total", actions, "any(flagged[x] == (total == 1) for x in user) == (total == 1)")

    assert len(result.route("rule", tool="step")) == 1


def test_a_witness_that_more_values_make_shorter_is_not_missed():
    actions = {"slow": tool(effects=COUNT), "quick": tool("o p", "o != p", "total = 3")}

    witness = check("total", actions, "total == 3").rules["rule"].witness

    assert (len(witness), witness.shortest) == (1, True)


def test_detours_that_add_up_to_too_many_calls_do_not_rule_out_a_shorter_path():
    """Depth as the only reason is what shows a witness to be the shortest. Random walks never show theirs to be."""
    actions = {name: tool(effects=f"{name} = min(3, {name} + 1)") for name in ("left", "right")}
    rules = [{"id": "rule", "kind": "forbidden_state", "when": "left == 2 and right == 2"}]

    result = project(state=dict.fromkeys(actions, "0..3"), actions=actions, rules=rules).check(
        engine="fuzz", max_depth=3
    )

    assert {"MAX_DEPTH", "MAX_WORK"} <= set(result.reasons)


def test_a_goals_path_is_shown_to_be_the_shortest():
    state, goal = {name: many.STATE[name] for name in ("done", "total")}, {"id": "goal", "reach": "total == 3"}
    rule = {"id": "rule", "kind": "forbidden_state", "when": "total == 2"}

    result = project(types=TYPES, state=state, actions={"finish": FINISH}, rules=[rule], goals=[goal]).check()

    assert (len(result.goals["goal"].witness), result.goals["goal"].witness.shortest) == (3, True)


def test_a_sum_is_explained_where_no_action_bears_on_it():
    result = check("admin total", {"count": tool("", "total < 3", COUNT)}, "sum(admin[x] for x in user) > 2")

    assert (result.verdict, result.rules["rule"].holds_because.kind) == ("VERIFIED", "EFFECTS")
