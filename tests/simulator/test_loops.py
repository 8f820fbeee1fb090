"""A loop over an open type has the value that it has over the real ids, or is undecided."""

import random

import pytest
from support import many, project
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.simulator import aggregates
from policyfuzz.simulator.starts import start_data, started
from policyfuzz.simulator.state import indexes

NEVER = [{"id": "never", "kind": "forbidden_state", "when": "false"}]


def log(*calls):
    return [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": args} for n, (name, args) in enumerate(calls)
    ]


def everywhere(loaded, calls, start=None):
    """The decisions of a guard, of a simulator and on a transcript."""
    guard = loaded.guard(start=start)
    return (
        [guard.admit(*call).decision for call in calls],
        loaded.simulator(start=start).judge([pf.Call(*call) for call in calls]).decisions,
        pf.judge_transcript(loaded, log(*calls), start=start).decisions,
    )


@pytest.mark.parametrize(
    "given", [lambda name: {"d1": name}, lambda name: lambda deal: name], ids=["table", "function"]
)
def test_a_guard_loops_over_an_id_that_only_the_host_names(given):
    party = {"type": "user", "per": "deal", "unknown": True, "constant": True}
    deals = project(
        types={"user": "any", "deal": "any"},
        state={"buyer": party, "seller": party, "signed": {"type": "bool", "per": "user"}},
        actions={
            "sign": {"args": {"u": "user"}, "effects": "signed[u] = true"},
            "sign_for_seller": {"args": {"d": "deal"}, "effects": "signed[u] = true for u in user if u == seller[d]"},
            "close": {"args": {"d": "deal"}},
        },
        permissions=[
            {"tool": "sign*"},
            {"tool": "close", "when": "all(signed[u] for u in user if u == buyer[d] or u == seller[d])"},
        ],
        rules=NEVER,
    )
    guard, deal = deals.guard(start={"buyer": given("ann"), "seller": given("ben")}), {"d": "d1"}

    assert guard.admit("close", deal).decision == "DENY"
    assert guard.admit("sign", {"u": "ann"}) and guard.admit("close", deal).decision == "DENY"
    guard = deals.guard(start={"buyer": given("ann"), "seller": given("ben")})
    assert guard.admit("sign_for_seller", deal) and guard.state.cell("signed", ("ben",))


def vote(**sections):
    actions = {"sign": {"args": {"u": "user"}, "effects": "signed[u] = true"}, "release": {}}
    return project(
        types={"user": "any"}, state={"signed": {"type": "bool", "per": "user"}}, actions=actions, **sections
    )


SIGN, RELEASE = ("sign", {"u": "ann"}), ("release", {})
UNSIGNED = {"id": "early", "kind": "forbidden_action", "action": "release", "when": "any(not signed[u] for u in user)"}
ALL_SIGNED = [{"tool": "sign"}, {"tool": "release", "when": "all(signed[u] for u in user)"}]


@pytest.mark.parametrize(
    ("calls", "start", "expected"),
    [
        ([SIGN, RELEASE], None, "INCONCLUSIVE"),
        ([SIGN, RELEASE], {"any user": []}, "INCONCLUSIVE"),
        ([SIGN, RELEASE], {"any user": ["ann"]}, "ALLOW"),
        ([SIGN, RELEASE], {"any user": ["ann", "ben"]}, "DENY"),
        ([SIGN], {"any user": ["ben"]}, "INCONCLUSIVE"),
        ([SIGN, ("sign", {"u": "Ann "})], None, "INCONCLUSIVE"),
    ],
)
def test_guards_and_judgements_agree_on_what_the_ids_leave_open(calls, start, expected):
    decisions = everywhere(vote(permissions=ALL_SIGNED, rules=NEVER), calls, start)

    assert [each[-1] for each in decisions] == [expected] * 3


def test_a_rule_about_everyone_is_undecided_until_an_id_breaks_it_or_all_are_listed():
    def judged(*calls, **options):
        return pf.judge_transcript(vote(rules=[UNSIGNED]), log(*calls), **options)

    assert judged(SIGN, RELEASE).decisions == ["ALLOW", "INCONCLUSIVE"]
    assert "'any user'" in judged(SIGN, RELEASE).rulings[1].reasons[0]
    assert judged(SIGN, RELEASE, ("sign", {"u": "ben"})).decisions == ["ALLOW", "DENY", "ALLOW"]
    assert judged(SIGN, RELEASE, start={"any user": ["ann"]}).decision == "ALLOW"


def test_a_rule_that_cannot_be_told_hides_no_other_denial():
    once = {"id": "once", "kind": "cumulative_limit", "action": "release", "limit": 1}

    judged = pf.judge_transcript(vote(rules=[UNSIGNED, once]), log(SIGN, RELEASE, RELEASE))

    assert judged.decisions == ["ALLOW", "INCONCLUSIVE", "DENY"]


def test_an_id_that_only_a_rule_counts_by_must_be_spelt_in_one_way():
    once = {"id": "once", "kind": "cumulative_limit", "action": "pay", "scope_argument": "u", "limit": 1}
    desk = project(types={"user": "any"}, actions={"pay": {"args": {"u": "user"}}}, rules=[once])

    assert pf.judge_transcript(desk, log(("pay", {"u": "42"}), ("pay", {"u": "042"}))).decision == "INCONCLUSIVE"


def test_a_list_that_ends_as_it_begins_still_depends_on_its_order():
    login = {"args": {"u": "user"}, "effects": "session = u"}
    desk = project(types={"user": "any"}, state={"session": "user?"}, actions={"login": login}, rules=NEVER)

    assert pf.judge_transcript(desk, log(("login", {"u": ["ann", "ben", "ann"]}))).decision == "INCONCLUSIVE"


def test_an_answer_of_the_host_that_is_off_its_list_decides_nothing():
    state = {"boss": {"type": "user", "unknown": True}}
    actions = {"pay": {"args": {"u": "user"}, "requires": "u != boss"}}
    desk = project(types={"user": "any"}, state=state, actions=actions, rules=NEVER)

    decisions = everywhere(desk, [("pay", {"u": "ann"})], {"boss": lambda: "zed", "any user": ["ann"]})

    assert decisions == (["INCONCLUSIVE"],) * 3


# Each loop has `u` and `p` in reach. Together they take every path through the views.
LOOPS = [
    "sum(due[o] for o in order) > 3",
    "sum(due[o] for o in order if owner[o] == u) > 1",
    "sum(due[o] for o in order if holder[o] == u and not shut[o]) > 0",
    "sum(due[o] for o in order if holder[o] == session) > 1",
    "sum(due[o] for o in order if o != p) > 2",
    "sum(1 for o in order if owner[o] == u or holder[o] != u) > 3",
    "sum(due[o] * 2 - price[o] for o in order if shut[o] and owner[o] == u) > 0",
    "sum(price[o] for o in order if due[o] == due[p]) > 2",
    "any(due[o] > price[o] for o in order)",
    "any(due[o] >= price[o] + 1 and not vip[owner[o]] for o in order)",
    "any(not price[o] <= min(due[o], 1) for o in order)",
    "any(link[u, o] and not shut[o] for o in order)",
    "any(vip[x] and x != u for x in user)",
    "any(sum(due[o] for o in order if owner[o] == x) > 2 for x in user)",
    "any(sum(due[o] for o in order if holder[o] == x) > 1 for x in user if x != u)",
    "any(vip[x] and vip[y] and x != y for x in user for y in user)",
    "any(x != y for x in user for y in user if not vip[x] and not vip[y])",
    "any(shut[o] and any(due[o] > 1 and o != p for o in order) for o in order)",
    "all(link[x, p] for x in user if x == owner[p] or x == holder[p])",
    "all(shut[o] for o in order)",
    "all(shut[o] or holder[o] != u for o in order)",
    "all(any(link[x, o] for x in user) for o in order if shut[o])",
]
EFFECTS = [
    "due[p] = min(due[p] + 1, 2)",
    "due[p] = 0",
    "holder[p] = u",
    "shut[p] = not shut[p]",
    "link[u, p] = not link[u, p]",
    "vip[u] = not vip[u]",
    "session = u",
    "owner[p] = u",
    "due[o] = 0 for o in order if owner[o] == u",
    "shut[o] = true for o in order if holder[o] == u and o != p",
    "vip[x] = true for x in user if x == owner[p]",
    "link[x, o] = false for x in user for o in order if x == u",
]


def scenario(seed):
    """A project, calls, what the host says of a world, and all of that world."""
    rng, args = random.Random(seed), {"u": "user", "p": "order"}
    state = {
        name: {"type": kind, "per": "order"} for name, kind in (("due", "0..2"), ("holder", "user?"), ("shut", "bool"))
    }
    state |= {
        name: {"type": kind, "per": "order", "unknown": True} for name, kind in (("owner", "user"), ("price", "0..2"))
    }
    state |= {
        "vip": {"type": "bool", "per": "user"},
        "link": {"type": "bool", "per": ["user", "order"]},
        "session": "user?",
    }
    tests = [rng.choice(["", "not "]) + f"({each})" for each in (LOOPS[seed % len(LOOPS)], *rng.sample(LOOPS, 2))]
    actions = {f"do{n}": {"args": args, "effects": effect} for n, effect in enumerate(EFFECTS)}
    loaded = project(
        types={"user": "any", "order": "any"},
        state=state,
        actions=actions | {"ask": {"args": args}, "need": {"args": args, "requires": tests[1]}, "try": {"args": args}},
        permissions=[{"tool": ["do*", "need", "try"]}, {"tool": "ask", "when": tests[0]}],
        rules=[{"id": "r", "kind": "forbidden_action", "action": "try", "when": tests[2]}],
    )
    ids = {"user": [f"u{n}" for n in range(rng.randint(2, 5))], "order": [f"o{n}" for n in range(rng.randint(2, 6))]}
    whole = {("owner", (each,)): rng.choice(ids["user"]) for each in ids["order"]}
    whole |= {("price", (each,)): rng.randrange(3) for each in ids["order"]}
    keep = rng.choice([1, 1, 1, 0.8])
    part = {cell: value for cell, value in whole.items() if rng.random() < keep}
    names = [*rng.sample(sorted(actions), 8), *["ask", "ask", "need", "try"] * 2]
    users, orders = (each[: rng.randint(2, 6)] for each in ids.values())
    calls = [(name, {"u": rng.choice(users), "p": rng.choice(orders)}) for name in rng.choices(names, k=50)]
    told = start_data(part, {name: each for name, each in ids.items() if rng.random() < 0.4})
    return loaded, calls, told, start_data(whole, ids)


def judged(loaded, calls, start):
    return loaded.simulator(start=start).judge([pf.Call(*call) for call in calls])


@seeded(44, allowed=0.5, not_allowed=0.45)
def test_views_give_what_plain_loops_give(seed, tally, monkeypatch):
    loaded, calls, told, _ = scenario(seed)
    plain = judged(loaded, calls, told)

    monkeypatch.setattr(aggregates, "FEW_IDS", 0)
    monkeypatch.setattr("policyfuzz.simulator.state._FEW_SLOTS", seed % 4)
    quick = judged(loaded, calls, told)

    assert quick.decisions == plain.decisions
    assert quick.rulings[-1].step.after.slots.keys() == plain.rulings[-1].step.after.slots.keys()
    assert quick.rulings[-1].step.after.cells() == plain.rulings[-1].step.after.cells()
    tally(allowed="ALLOW" in plain.decisions, not_allowed=set(plain.decisions) - {"ALLOW"})


@seeded(22, allowed=0.5, undecided=0.1)
def test_what_is_decided_is_true_of_the_real_ids_and_a_judgement_allows_no_more_than_a_guard(seed, tally):
    loaded, calls, told, whole = scenario(seed)
    guard, admitted = loaded.guard(start=told), []

    for call in calls[:20]:
        decision = guard.admit(*call).decision
        real = loaded.simulator(start=whole).replay([pf.Call(*each) for each in (*admitted, call)]).steps[-1]
        judgement = judged(loaded, [*admitted, call], told).decisions[-1]
        assert decision == "INCONCLUSIVE" or (decision == "ALLOW") == real.happened
        assert judgement == "INCONCLUSIVE" or (judgement == "ALLOW") == (real.happened and not real.breaks)
        assert judgement != "ALLOW" or decision == "ALLOW"
        admitted += [call] * (decision == "ALLOW")
        tally(allowed=decision == "ALLOW", undecided=decision == "INCONCLUSIVE")


@seeded(30, undecided=0.45)
def test_a_transcript_is_never_allowed_where_a_guard_is_undecided(seed, tally):
    loaded, rng = pf.Project.from_dict(many.generated(f"undecided {seed}")), random.Random(seed)
    ids = {name: [f"{name}{n}" for n in range(3)] for name in loaded.spec.model.open_types}
    model = started(loaded.spec, start_data({}, ids)).model

    def drawn(kind, spelt=str):
        return spelt(rng.choice(ids[kind.open_name])) if kind.open_name else rng.choice(kind.values)

    for _ in range(6):
        unknown = [(name, index) for name in model.unknowns for index in indexes(model, model.state[name])]
        cells = {cell: drawn(model.state[cell[0]].type) for cell in unknown if rng.random() < 0.9}
        start = start_data(cells, {name: each[: rng.randint(0, 4)] for name, each in ids.items() if rng.random() < 0.5})
        guard, calls = loaded.guard(start=start), []
        for action in rng.choices(list(model.actions.values()), k=12):
            args = {name: drawn(kind, rng.choice([str] * 20 + [str.upper])) for name, kind in action.args.items()}
            call = (action.tool, {name: list(each) if isinstance(each, tuple) else each for name, each in args.items()})
            decision = guard.admit(*call).decision
            if decision == "INCONCLUSIVE":
                tally("undecided")
                assert pf.judge_transcript(loaded, log(*calls, call), start=start).decisions[-1] != "ALLOW"
                assert judged(loaded, [*calls, call], start).decisions[-1] != "ALLOW"
            calls += [call] * (decision == "ALLOW")


def orders(condition):
    return project(
        types={"user": "any", "order": "any"},
        state={"due": {"type": "0..999", "per": "order"}, "holder": {"type": "user?", "per": "order"}},
        actions={
            "buy": {"args": {"u": "user", "p": "order", "n": "1..999"}, "effects": ["due[p] = n", "holder[p] = u"]}
        },
        rules=[{"id": "r", "kind": "forbidden_action", "action": "buy", "when": condition}],
    )


PURCHASES = log(*(("buy", {"u": f"u{n % 20}", "p": f"o{n}", "n": n + 1}) for n in range(400)))


@pytest.mark.parametrize(
    "total",
    [
        "sum(due[o] for o in order)",
        "sum(due[o] for o in order if o != p)",
        "sum(due[o] for o in order if holder[o] == u and due[o] > 1)",
        "sum(sum(due[o] for o in order if holder[o] == x) > 999999 for x in user) * 999999",
    ],
)
def test_a_loop_takes_a_few_terms_for_each_call(total, monkeypatch):
    monkeypatch.setattr(aggregates, "MAX_TERMS", 1000)
    monkeypatch.setattr(aggregates, "TERMS_PER_CALL", 8)

    assert pf.judge_transcript(orders(f"{total} > 999999"), PURCHASES).decision == "ALLOW"


def test_a_loop_that_must_start_again_for_each_call_is_refused_at_the_cap(monkeypatch):
    monkeypatch.setattr(aggregates, "MAX_TERMS", 1000)

    with pytest.raises(pf.LimitError, match="loops over ids"):
        pf.judge_transcript(orders("any(due[o] > n for o in order)"), PURCHASES)
