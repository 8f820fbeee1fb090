"""Small random projects over users and orders that no literal names, so that either type can be open or a pool."""

import copy
import itertools
import random

import policyfuzz as pf
from policyfuzz.simulator.starts import start_data, started
from support import naive

STATE = {
    "done": {"type": "bool", "per": "order"},
    "count": {"type": "0..2", "per": "order"},
    "admin": {"type": "bool", "per": "user"},
    "flagged": {"type": "bool", "per": "user", "unknown": True, "constant": True},
    "owner": {"type": "user", "per": "order", "unknown": True, "constant": True},
    "holder": {"type": "user?", "per": "order"},
    "boss": {"type": "user?", "per": "user"},
    "shared": {"type": "bool", "per": ["user", "order"]},
    "session": {"type": "user?"},
    "last": {"type": "order?"},
    "total": {"type": "0..3"},
    "floor": {"type": [0, 2], "unknown": True},
}
ARGUMENTS = {"o": "order", "p": "order", "u": "user", "v": "user"}
CONDITIONS = {
    "done o": ["done[o]", "not done[o]"],
    "done": [
        "any(done[x] for x in order)",
        "all(done[x] for x in order)",
        "any(not done[x] for x in order)",
        "sum(done[x] for x in order) > 2",
        "sum(not done[x] for x in order) == 2",
        "any(done[x] and done[y] and x != y for x in order for y in order)",
        "all(any(done[y] and x != y for y in order) for x in order)",
    ],
    "done total": ["sum(done[x] for x in order) != total", "sum(done[x] for x in order) > total"],
    "done p o": ["done[p] and o != p"],
    "count o": ["count[o] < 2", "count[o] == 2", "count[o] == 0"],
    "count": ["any(count[x] == 2 for x in order)", "sum(count[x] for x in order) > 3"],
    "count floor o": ["count[o] >= floor"],
    "admin u": ["admin[u]", "not admin[u]"],
    "admin u v": ["admin[u] and not admin[v]"],
    "admin": ["not any(admin[x] for x in user)", "sum(admin[x] for x in user) > 1", "sum(admin[x] for x in user) > 2"],
    "admin session": ["session != none and admin[session]"],
    "admin owner o": ["admin[owner[o]]"],
    "admin owner done": ["any(done[x] and not admin[owner[x]] for x in order)", "all(admin[owner[x]] for x in order)"],
    "flagged u": ["flagged[u]", "not flagged[u]"],
    "flagged admin": ["any(flagged[x] and admin[x] for x in user)"],
    "owner o u": ["owner[o] == u", "owner[o] != u"],
    "owner o p": ["owner[o] == owner[p]", "owner[o] != owner[p]"],
    "owner o session": ["owner[o] == session", "owner[o] != session"],
    "owner done session": ["any(done[x] and owner[x] != session for x in order)"],
    "owner done u": ["sum(done[x] for x in order if owner[x] == u) < 2"],
    "holder o": ["holder[o] == none", "holder[o] != none"],
    "holder o u": ["holder[o] == u"],
    "holder": ["any(holder[x] == holder[y] != none and x != y for x in order for y in order)"],
    "boss u v": ["boss[u] == v", "boss[v] == none"],
    "boss": ["any(boss[x] == x for x in user)"],
    "boss admin u": ["boss[u] != none and admin[boss[u]]"],
    "shared u o": ["shared[u, o]", "not shared[u, o]"],
    "shared o": ["not any(shared[x, o] for x in user)"],
    "session": ["session == none", "session != none"],
    "session u": ["session == u", "session != u"],
    "last o": ["last == o", "last != o"],
    "last done": ["last != none and not done[last]"],
    "total": ["total < 3", "total == 3", "total == 0"],
    "o p": ["o != p"],
    "u v": ["u != v"],
}
EFFECTS = {
    "done o": ["done[o] = true"] * 3 + ["done[o] = false"],
    "done": ["done[x] = false for x in order"],
    "done o p": ["done[p] = done[o]"],
    "done last": ["done[x] = true for x in order if x != last"],
    "done owner u": ["done[x] = true for x in order if owner[x] == u"],
    "done total o": ["total = min(3, total + (0 if done[o] else 1))"] * 2,
    "count o": ["count[o] = min(2, count[o] + 1)"] * 3 + ["count[o] += 1", "count[o] = 0"],
    "admin u": ["admin[u] = true", "admin[u] = false"],
    "admin v": ["admin[v] = true"],
    "admin owner o": ["admin[owner[o]] = true"],
    "holder o u": ["holder[o] = u"] * 2,
    "holder o": ["holder[o] = none"],
    "holder o session": ["holder[o] = session"],
    "boss u v": ["boss[u] = v"] * 2,
    "shared u o": ["shared[u, o] = true"] * 2,
    "session u": ["session = u"] * 2,
    "session": ["session = none"],
    "session owner o": ["session = owner[o]"],
    "last o": ["last = o"] * 2,
    "total": ["total = min(3, total + 1)", "total = max(0, total - 1)"],
    "floor": ["floor = 2"],
}


class Generator:
    def __init__(self, rng):
        self.rng = rng
        self.state = {name: STATE[name] for name in rng.sample(sorted(STATE), rng.randint(2, 3))}
        self.state |= {"done": STATE["done"]} if rng.random() < 0.5 else {}
        shapes = [["o"], ["o"], ["u"], ["o", "u"], ["o", "u"], ["o", "p"], ["u", "v"], []]
        self.args = {f"act{i}": rng.choice(shapes) for i in range(rng.randint(2, 3))}

    def some(self, table, args, least, most):
        forms = [form for needs, forms in table.items() if {*needs.split()} <= {*args, *self.state} for form in forms]
        return [self.rng.choice(forms) for _ in range(self.rng.randint(least, most) if forms else 0)]

    def condition(self, args, least=1):
        joint = self.rng.choice([" and ", " and ", " or "])
        return joint.join(f"({each})" for each in self.some(CONDITIONS, args, least, 2)) or "true"

    def key(self, args):
        return self.rng.choice(
            [*args, *args, *self.some({"owner o": ["owner[o]"], "session": ["session"]}, args, 1, 1), ""]
        )

    def rule(self):
        rng = self.rng
        name, other = rng.sample(sorted(self.args), 2)
        args = self.args[name]
        common = [arg for arg in args if arg in self.args[other]]
        kind = rng.choice(["state", "state", "action", "total", "sequence", "approval"])
        if kind in ("state", "action"):
            pattern = {"action": name} if kind == "action" else {}
            return {"kind": f"forbidden_{kind}", "when": self.condition(args if pattern else [])} | pattern
        if kind == "approval":
            return {"kind": "approval_required", "action": name, "approved_by": other, "independent": False}
        key = self.key(args if kind == "total" else common)
        scope = {"scope_argument": key} if key else {}
        if kind == "total":
            return {"kind": "cumulative_limit", "action": name, "limit": rng.randint(1, 2)} | scope
        return {"kind": "sequence_restriction", "sequence": [other, name]} | scope

    def document(self):
        rng, actions, permissions, budgets = self.rng, {}, [], []
        for name, args in self.args.items():
            actions[name] = {"args": {arg: ARGUMENTS[arg] for arg in args}, "effects": self.some(EFFECTS, args, 1, 2)}
            effect = rng.choice(["allow"] * 5 + ["ask"])
            permissions.append({"tool": name, "when": self.condition(args, 0), "effect": effect})
            if rng.random() < 0.3 and (key := self.key(args)):
                reset = {"reset_by": rng.choice(sorted(self.args))} if rng.random() < 0.3 else {}
                budgets.append({"tool": name, "per": key, "charge": 1, "limit": 1} | reset)
        goal = rng.choice([{"reach": self.condition([])}, {"workflow": rng.sample(sorted(self.args), 2)}])
        return {
            "version": 1,
            "types": {"user": "any", "order": "any"},
            "state": self.state,
            "actions": actions,
            "permissions": permissions,
            "budgets": budgets,
            "rules": [{"id": "rule"} | self.rule()],
            "goals": [{"id": "goal"} | goal],
        }


def open_document(seed):
    return Generator(random.Random(seed)).document()


def listed(document, users, orders):
    types = {"user": [f"u{n}" for n in range(users)], "order": [f"o{n}" for n in range(orders)]}
    return copy.deepcopy(document) | {"types": types}


def with_tables(document, seed):
    """Every cell gets a start of its own in place of an unknown one, as in a project with sample data."""
    rng, types = random.Random(seed), document["types"]
    for variable in document["state"].values():
        values = {"bool": [False, False, True], "0..2": [0, 0, 1], "user": types["user"]}.get(str(variable["type"]))
        if values and isinstance(variable.get("per"), str) and (variable.pop("unknown", False) or rng.random() < 0.4):
            variable["initial"] = {index: rng.choice(values) for index in types[variable["per"]]}
    return document


def every_start(spec):
    cells = [
        ((name, index), variable.type.values)
        for name, variable in spec.model.state.items()
        if variable.unknown
        for index in itertools.product(*(each.values for each in variable.per))
    ]
    for values in itertools.product(*(values for _, values in cells)):
        yield started(spec, start_data(dict(zip((cell for cell, _ in cells), values, strict=True))))


def naive_lengths(document, limit=400):
    """Over every start: the shortest witness of the rule and of the goal or None, and whether a cell can overflow."""
    specs = list(itertools.islice(every_start(pf.Project.from_dict(document).spec), 17))
    if len(specs) > 16:
        raise naive.TooLargeError
    rules = [naive.rule_length(spec, "rule", limit) for spec in specs]
    goals = [naive.goal_length(spec, "goal", limit) for spec in specs]
    overflows = any(naive.overflows(spec, limit) for spec in specs)
    return *(min((each for each in found if each is not None), default=None) for found in (rules, goals)), overflows
