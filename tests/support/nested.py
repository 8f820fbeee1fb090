"""Random projects with nested expressions and many rules: over open types, over pools, and over counters.

`many` picks from fixed forms, each aimed at a feature. These are composed freely into shapes that nobody chose.
"""

import contextlib

import policyfuzz as pf
from support.expressions import COLOURS, Writer


def first_valid(make, rng, rules):
    """The first project from this generator that loads."""
    while True:
        document = make(rng, rules)
        with contextlib.suppress(pf.ProjectError):
            pf.Project.from_dict(document)
            return document


def variables(rng, pools):
    user, order = pools[0], pools[-1]
    choices = {
        "mark": {"type": "bool", "per": [order]},
        "level": {"type": "0..2", "per": [user]},
        "count": {"type": "0..4"},
        "alarm": {"type": "bool"},
        "session": {"type": f"{user}?"},
        "holder": {"type": f"{user}?", "per": [order], "unknown": rng.random() < 0.2},
        "owner": {"type": user, "per": [order], "unknown": True, "constant": rng.random() < 0.7},
        "boss": {"type": user, "unknown": True},
        "link": {"type": "bool", "per": [user, order]},
        "quota": {"type": "0..1", "per": [user], "unknown": True, "constant": True},
        "vip": {"type": "bool", "per": [user], "unknown": rng.random() < 0.5},
        "paint": {"type": "colour", "per": [order]},
        "stock": {"type": "0..1", "per": ["colour"], "initial": {"red": 1}},
        "lead": {"type": f"{user}?", "per": ["colour"]},
    }
    names = ["mark" if rng.random() < 0.6 else "level", *rng.sample(sorted(choices), rng.randint(1, 3))]
    return {name: choices[name] for name in names}


def key_for(writer, args):
    return writer.value(writer.rng.choice(writer.pools), args, optional=True)


def model(rng, pools):
    """A project without rules, its writer, and the scope of each action."""
    writer, actions, scopes = Writer(rng, variables(rng, pools), pools), {}, {}
    has_labels = rng.random() < 0.2
    for name in "abcd"[: rng.randint(2, 4)]:
        scope = {"p": pools[-1]} | {arg: rng.choice(pools) for arg in "qr"[: rng.choice([0, 0, 1, 1, 1, 2])]}
        scope |= rng.choice([{}, {}, {}, {"n": "amount"}, {"k": "colour"}, {"s": "set"}])
        args = {arg: {"set": "colour"} if kind == "set" else kind for arg, kind in scope.items()}
        scopes[name] = scope = dict(reversed(scope.items())) | ({"actor": "actor"} if "actor" in pools else {})
        effects = [each for _ in range(rng.randint(1, 3)) if (each := writer.effect(scope))]
        requires = [writer.test(scope, rng.choice([0, 0, 1, 2])) for _ in range(rng.choice([0, 1, 1, 2]))]
        requires += [test for _, tests in effects for test in tests]
        actions[name] = {"args": args, "requires": requires, "effects": [text for text, _ in effects]}
        if has_labels:
            actions[name] |= rng.choice(
                [{"reads": "vault"}, {"reads": "notes"}, {"writes": "web"}, {"writes": "notes"}]
            )
    types = {name: "any" for name in pools if name != "actor"} | {"colour": COLOURS, "amount": "1..2"}
    project = {"version": 1, "types": types, "state": writer.state, "actions": actions, "permissions": [{"tool": "*"}]}
    if has_labels:
        project["stores"] = {"vault": {"labels": "secret"}, "notes": {}, "web": {"external": True}}
    for _ in range(rng.choice([0, 0, 1, 2])):
        name = rng.choice(list(actions))
        entry = {"tool": name, "effect": rng.choice(["deny", "ask", "ask"]), "when": writer.test(scopes[name], 1)}
        project["permissions"].append(entry)
    if rng.random() < 0.35:
        name, other = rng.choice(list(actions)), rng.choice(list(actions))
        limit = rng.choice([1, 2, 3, f"1 + {writer.number(scopes[name], 0)}"])
        budget = {"tool": name, "charge": 1, "limit": limit, "per": list(filter(None, [key_for(writer, scopes[name])]))}
        project["budgets"] = [budget | ({"reset_by": other} if other != name and rng.random() < 0.4 else {})]
    return project, writer, scopes


def rule(rng, project, writer, scopes):
    name, other, roll = rng.choice(list(scopes)), rng.choice(list(scopes)), rng.random()
    if roll < 0.15:
        return {"kind": "forbidden_state", "when": f"{writer.loop('sum', {}, 1)} >= {rng.randint(2, 4)}"}
    if roll < 0.5:
        return {"kind": "forbidden_state", "when": " and ".join(writer.test({}, rng.randint(1, 3)) for _ in range(2))}
    if roll < 0.72:
        when = " and ".join(writer.test(scopes[name], rng.randint(0, 2)) for _ in range(2))
        return {"kind": "forbidden_action", "action": name, "when": when}
    if roll < 0.83:
        key, limit = key_for(writer, scopes[name]), rng.choice([1, 2, 3, f"0 + {writer.number(scopes[name], 0)}"])
        return {"kind": "cumulative_limit", "action": name, "limit": limit} | ({"scope_argument": key} if key else {})
    if roll < 0.91:
        sequence = {"kind": "sequence_restriction", "sequence": [other, rng.choice(list(scopes)), name]}
        return sequence | rng.choice([{}, {"scope_argument": "p"}]) | rng.choice([{}, {"unless": rng.choice("ab")}])
    if "stores" in project:
        return {"kind": "sensitive_data_flow", "label": "secret"}
    options = {"independent": "actor" in writer.pools, "reusable": rng.random() < 0.5, "match": ["p"]}
    return {"kind": "approval_required", "action": name, "approved_by": other} | options


def with_rules(rng, project, writer, scopes, count):
    return project | {"rules": [{"id": f"r{n}"} | rule(rng, project, writer, scopes) for n in range(count)]}


def open_project(rng, rules):
    """Users, and perhaps orders, of which there may be any number."""
    return with_rules(rng, *model(rng, rng.choice([["user"], ["user"], ["user", "order"]])), rules)


def pool_project(rng, rules):
    """Nine or ten listed users or actors, some of whose cells have a start of their own."""
    pools = rng.choice([["user"], ["user"], ["actor"], ["actor", "order"], ["user", "order"]])
    project = with_rules(rng, *model(rng, pools), rules)
    names = {kind: [f"{kind}{n}" for n in range(rng.choice([9, 10]) if kind == pools[0] else 2)] for kind in pools}
    project["types"] |= {kind: each for kind, each in names.items() if kind != "actor"}
    if "actor" in pools:
        project["actors"] = {name: {"roles": "staff"} for name in names["actor"]}
    for variable in project["state"].values():
        values = names.get(variable["type"].rstrip("?")) or {"bool": [True], "colour": ["blue"]}.get(
            variable["type"], [1]
        )
        per = variable.get("per", [])
        varies = variable.pop("unknown", False) or (rng.random() < 0.4 and "initial" not in variable)
        if varies and len(per) == 1 and per[0] in names:
            variable["initial"] = {key: rng.choice(values) for key in rng.sample(names[per[0]], rng.randint(1, 2))}
    return project


def counter_project(rng, rules):
    """Tokens that move between counters, with leaks, resets, caps and prices."""
    highs = {f"c{n}": rng.choice([1, 2, 3, 5, 12, 20]) for n in range(rng.randint(3, 4))}
    lows = {name: rng.choice([0, 0, 0, -2]) for name in highs}
    state = {n: {"type": f"{lows[n]}..{high}", "initial": rng.choice([0, 0, 1, high])} for n, high in highs.items()}
    if rng.random() < 0.25:
        state["c0"] = {"type": state["c0"]["type"], "unknown": True}
    state |= {"done": {"type": "bool", "per": "colour"}, "phase": {"type": "0..3"}, "pick": {"type": "colour?"}}
    state["price"] = {"type": [1, 2, 4], "per": "colour", "constant": True, "initial": {"red": 2}}
    if rng.random() < 0.2:
        state["price"] = {"type": [1, 2, 4], "per": "colour", "constant": True, "unknown": True}

    def test():
        one, other = rng.sample(sorted(highs), 2)
        forms = [f"{one} >= {rng.randint(1, highs[one])}"] * 3 + [f"{one} == {rng.randint(0, highs[one])}"]
        both = f"{one} {rng.choice('+-')} {rng.choice(['', '2 * '])}{other}"
        forms.append(f"{both} {rng.choice(['>', '<', '=='])} {rng.randint(0, 6)}")
        forms += [
            f"phase == {rng.randint(0, 3)}",
            'done["red"]',
            'not done["blue"]',
            "pick != none",
            f"{one} != {other}",
        ]
        return rng.choice([*forms, f"{one} > sum(price[i] for i in colour if done[i])"])

    actions = {}
    for number in range(rng.randint(3, 5)):
        args, step, requires, effects = rng.choice(
            [({}, "1", [], [])] * 3
            + [
                ({"n": "1..3"}, "n", [], []),
                ({"n": "1..2", "k": "colour"}, "(n * price[k])", [], ["pick = k"]),
                ({"k": "colour"}, "price[k]", ["not done[k]"], ["done[k] = true"]),
                ({"k": "colour"}, "(0 if done[k] else price[k])", [], ["done[k] = not done[k]"]),
                ({}, "price[pick]", ["pick != none"], ["pick = none", "done[pick] = false"]),
                (
                    {"s": {"set": "colour"}},
                    "sum(price[i] for i in s)",
                    ["all(not done[i] for i in s)"],
                    ["done[i] = true for i in s"],
                ),
                ({}, "1", [f"phase == {number % 4}"], [f"phase = {rng.randint(0, 3)}"]),
            ]
        )
        for name, sign in zip(
            rng.sample(sorted(highs), 3), rng.choice(["-+", "-+", "-++", "--+", "+", "-"]), strict=False
        ):
            own, low, high = rng.choice([step] * 5 + ["1", "2"]), lows[name], highs[name]
            if rng.random() < 0.7:
                effects, requires = (
                    [*effects, f"{name} {sign}= {own}"],
                    [*requires, f"{low} <= {name} {sign} {own} <= {high}"],
                )
            else:
                capped = f"min({name} + {own}, {high})" if sign == "+" else f"max({name} - {own}, {low})"
                effects = [
                    *effects,
                    f"{name} = " + rng.choice([capped, capped, "0", f"{capped} if {test()} else {name}"]),
                ]
        requires = requires + rng.choice([[], [], [test()], [f"{test()} or {test()}"]])
        actions[f"m{number}"] = {"args": args, "requires": requires, "effects": effects}
    conditions = (" and ".join(test() for _ in range(rng.randint(1, 3))) for _ in range(rules))
    made = [{"id": f"r{n}", "kind": "forbidden_state", "when": when} for n, when in enumerate(conditions)]
    made[0] = {"id": "r0", "kind": "cumulative_limit", "action": "m0", "limit": rng.randint(1, 6)}
    return {"version": 1, "types": {"colour": COLOURS}, "state": state, "actions": actions, "rules": made}


def sums_project(rng, rules):
    """Plain totals of each id's own cells, which the abstraction tracks, and which random expressions seldom are."""
    project, writer, _ = model(rng, rng.choice([["user"], ["user"], ["user", "order"]]))
    tables = {n: v["per"][0] for n, v in writer.state.items() if n in ("mark", "level", "vip")}

    def total(keys):
        name = rng.choice(sorted(tables))
        pointers = [n for n in ("holder", "owner") if n in writer.state and writer.state[n]["per"] == [tables[name]]]
        filters = [f" if {n}[y] == {key}" for n in pointers for key in keys] * 2
        filters += [f" if y != {key}" for key in keys if tables[name] == "user"]
        return f"sum({name}[y] for y in {tables[name]}{rng.choice(['', *filters])})"

    for action in project["actions"].values():
        keys = [name for name, kind in action["args"].items() if kind == "user"]
        guards = [f"{total(keys)} {rng.choice(['<', '<=', '>='])} {rng.randint(1, 3)}"] * (rng.random() < 0.5)
        action["requires"] = [each for each in action["requires"] if "for" not in each] + guards
    forms = [lambda n: f"{total([])} >= {n}", lambda n: f"any({total(['u'])} >= {n} for u in user)"]
    forms += [lambda n: f"{total([])} == {n} and {writer.test({}, 0)}"]
    made = [
        {"id": f"r{n}", "kind": "forbidden_state", "when": rng.choice(forms)(rng.randint(2, 4))} for n in range(rules)
    ]
    return project | {"rules": made}
